package launch

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// collectorLate is when `run` suspects that the collector has been killed.
	collectorLate = 500 * time.Millisecond
	// lastOutput is how long a collector needs to send what a crashed rank wrote last.
	lastOutput = 300 * time.Millisecond
	// stepTimeout bounds the step that collects what a failed one left.
	stepTimeout = 10 * time.Second
)

// collectAfterFailure runs a collector on each of the job's nodes, if the scheduler can.
// When ranks crash as they start, it kills their collector with them, and their
// pages still hold their last output.
func (w *watch) collectAfterFailure(ctx context.Context) {
	s, ok := all.Of(w.env)
	if !ok {
		return
	}
	// A collector that has removed its folder cannot be waited for.
	time.Sleep(lastOutput)
	args := s.OnEachNode(w.env)
	if args == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	step := exec.CommandContext(ctx, args[0], append(args[1:], w.env[probe.EnvBin], "collect")...)
	step.Env = w.env.Entries()
	step.Cancel, step.WaitDelay = func() error { return step.Process.Signal(syscall.SIGTERM) }, time.Second
	_ = step.Run() // the next job's collectors sweep up
}

// awaitCollector gives this node's collector time to send the last output and
// clean up, before a scheduler kills it with the rest of the job.
func (w *watch) awaitCollector() {
	var restart sync.Once
	for start := time.Now(); time.Since(start) < exitTimeout && !w.collected(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > collectorLate {
			restart.Do(w.startCollector)
		}
	}
}

// collected reports whether the folder has gone, or serves only ranks that live on.
func (w *watch) collected() bool {
	if _, err := os.Stat(w.env[probe.EnvDir]); err != nil {
		return true
	}
	if w.job.Scheduler == wire.NoScheduler {
		return false
	}
	// Another launch of the same job may be running.
	live, finished := node.CountPages(w.env[probe.EnvDir])
	return live > 0 && finished == 0
}

// startCollector starts one, which leaves at once if there is one already.
func (w *watch) startCollector() {
	keepDescriptors()
	collector := exec.Command(w.env[probe.EnvBin], "collect")
	collector.Env, collector.Dir = w.env.Entries(), "/"
	collector.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if collector.Start() == nil {
		_ = collector.Process.Release() // it may outlive this process
	}
}

// keepDescriptors stops inherited descriptors from passing to new processes:
// whoever reads the other end would wait for those too.
func keepDescriptors() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
