// Package stacks takes the stacks of ranks on this node, with no debugger.
//
// A thread that is asleep is read without being touched. One that is running its
// own code is held with ptrace just long enough to copy its registers and the
// top of its stack; unwinding and naming come afterwards. A rank is never left
// stopped, one that was stopped stays stopped, and no signal is lost, even if
// this process is killed in the middle: see pause.
package stacks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// readTimeout is how long one rank is waited for. Even reading its memory
	// blocks while it is stuck in the kernel with its mappings locked.
	readTimeout = 3 * time.Second
	// headStart is how long a rank has to itself before the next one is begun.
	headStart = 20 * time.Millisecond
)

// Sampler takes stacks. Several goroutines may use it at once.
type Sampler struct {
	symbols  *symbols.Table
	unwinder *unwind.Unwinder
	buffers  sync.Pool

	// busy holds a channel for each process being read, closed when that is over.
	busy sync.Map
	// stoppable has the usage of each thread when it was last held.
	stoppable *lru.Cache[int, usage]
}

// NewSampler returns a sampler that names frames through table.
func NewSampler(table *symbols.Table) *Sampler {
	stoppable, _ := lru.New[int, usage](maxRemembered) // fails only for a size below 1
	return &Sampler{
		symbols:   table,
		unwinder:  unwind.New(unwind.Host()),
		buffers:   sync.Pool{New: func() any { return new([copiedBytes]byte) }},
		stoppable: stoppable,
	}
}

// Sample is one process at one moment, or the reason that it could not be read.
type Sample struct {
	// Threads starts with the first that is in a call, or else the main one. Its children's come last.
	Threads               []Thread
	Stdout, Stderr        []byte // not yet flushed
	Missing, Detail, Note string // as in wire.Stack
}

// SampleAll reads processes, and returns their samples in the same order. A pid
// of 0 stands for a rank that has gone. One that is stuck does not delay the rest.
func (s *Sampler) SampleAll(ctx context.Context, pids []int) []Sample {
	samples := make([]Sample, len(pids))
	var all sync.WaitGroup
	for i, pid := range pids {
		done := make(chan struct{})
		all.Go(func() {
			defer close(done)
			samples[i] = s.Sample(ctx, pid)
		})
		select {
		case <-done:
		case <-time.After(headStart):
		}
	}
	all.Wait()
	return samples
}

// Sample reads all threads of one process. It returns in bounded time whatever
// state the process is in.
func (s *Sampler) Sample(ctx context.Context, pid int) Sample {
	if pid <= 0 {
		return Sample{Missing: wire.StackExited}
	}
	sample := s.within(ctx, pid, func(ctx context.Context) Sample { return s.read(ctx, pid) })
	if len(sample.Threads) > 0 {
		ctx, cancel := context.WithTimeout(ctx, readTimeout/2)
		defer cancel()
		sample.Threads = append(sample.Threads, s.children(ctx, pid, sample.Threads[0])...)
	}
	return sample
}

// within bounds the time that a reading of a process takes.
func (s *Sampler) within(ctx context.Context, pid int, read func(context.Context) Sample) Sample {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	release := s.claim(ctx, pid)
	if release == nil {
		return whyMissing(pid, ctx.Err())
	}
	answer := make(chan Sample, 1)
	go func() {
		defer release()
		answer <- read(ctx)
	}()
	select {
	case sample := <-answer:
		return sample
	case <-ctx.Done():
		return whyMissing(pid, ctx.Err())
	}
}

// claim waits until nobody is reading a process, so that one that blocks its
// readers ties up a single goroutine. It returns nil if ctx ends first.
func (s *Sampler) claim(ctx context.Context, pid int) (release func()) {
	own := make(chan struct{})
	for {
		over, busy := s.busy.LoadOrStore(pid, own)
		if !busy {
			return func() {
				s.busy.Delete(pid)
				close(own)
			}
		}
		select {
		case <-over.(chan struct{}):
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Sampler) read(ctx context.Context, pid int) Sample {
	tids, err := proc.TIDs(pid)
	if err != nil {
		return whyMissing(pid, err)
	}
	return s.readThreads(ctx, pid, tids[:min(len(tids), wire.MaxStackThreads-maxChildren)]) // the main thread is listed first
}

func (s *Sampler) newReader(pid int) (reader *threadReader, done func(), err error) {
	process, err := s.symbols.Process(pid)
	if err != nil {
		return nil, nil, err
	}
	buffer, _ := s.buffers.Get().(*[copiedBytes]byte)
	reader = &threadReader{sampler: s, pid: pid, process: process, stack: stackCopy{buffer: buffer[:]}, patience: time.Now().Add(stoppableWithin)}
	return reader, func() { s.buffers.Put(buffer) }, nil
}

func (s *Sampler) readThreads(ctx context.Context, pid int, tids []int) (sample Sample) {
	reader, done, err := s.newReader(pid)
	if err != nil {
		return whyMissing(pid, err)
	}
	defer done()
	var unread error // why the main thread has no native frames
	for _, tid := range tids {
		thread, err := reader.read(tid)
		if err == nil && len(thread.Frames) > 0 {
			sample.Threads = append(sample.Threads, thread)
		} else if tid == pid && !isZombie(pid) {
			unread = cmp.Or(err, context.DeadlineExceeded)
			break
		}
		if ctx.Err() != nil {
			break
		}
	}
	if sample.Threads, sample.Note = addPython(sample.Threads, reader.process, pid); len(sample.Threads) == 0 {
		return whyMissing(pid, unread)
	}
	for i := range sample.Threads {
		sample.Threads[i].Frames = shorten(labelTorch(sample.Threads[i].Frames))
	}
	if i := slices.IndexFunc(sample.Threads, inCall); i > 0 {
		sample.Threads[0], sample.Threads[i] = sample.Threads[i], sample.Threads[0]
	}
	sample.Stdout = FindBuffer(reader.process, pid, wire.Stdout).Read(wire.MaxUnflushed)
	sample.Stderr = FindBuffer(reader.process, pid, wire.Stderr).Read(wire.MaxUnflushed)
	return sample
}

func inCall(thread Thread) bool {
	call, _ := thread.Call()
	return call != ""
}

func whyMissing(pid int, cause error) Sample {
	stat, err := proc.ReadStat(pid)
	switch {
	case err != nil || stat.State.Gone():
		return Sample{Missing: wire.StackExited}
	case errors.Is(cause, fs.ErrPermission):
		return Sample{Missing: wire.StackForbidden, Detail: whyForbidden(pid)}
	case stat.State == wire.ProcInKernel:
		wchan, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", pid))
		return Sample{Missing: wire.StackInKernel, Detail: strings.TrimPrefix(string(wchan), "0")}
	case cause == nil || errors.Is(cause, context.DeadlineExceeded):
		return Sample{Missing: wire.StackNoAnswer}
	}
	return Sample{Missing: wire.StackNoAnswer, Detail: cause.Error()}
}

func whyForbidden(pid int) string {
	if tracer := statusField(pid, "TracerPid"); tracer != "" && tracer != "0" {
		return "a debugger is attached"
	}
	if !proc.Mine(pid) && os.Geteuid() != 0 {
		return "the process is another user's, or is not dumpable"
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if level := strings.TrimSpace(string(scope)); level != "" && level != "0" {
		return "kernel.yama.ptrace_scope is " + level
	}
	return ""
}

// isZombie reports whether the main thread has ended, which its process may outlive.
func isZombie(pid int) bool { return strings.HasPrefix(statusField(pid, "State"), "Z") }

func statusField(pid int, name string) string {
	value, _, _ := strings.Cut(taskStatusFrom(pid, pid, name), "\n")
	return value
}

// taskStatusFrom returns a thread's status file from the value of one field on.
func taskStatusFrom(pid, tid int, name string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", pid, tid))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
	return rest
}
