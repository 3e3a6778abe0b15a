// Package simulated makes jobs of any size out of simulated ranks. Each node is
// a client of its own that speaks the collectors' real protocol; no MPI runs.
package simulated

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Trouble is what goes wrong in a job.
type Trouble string

// The troubles. In each but the first and last, the other ranks end up waiting
// in MPI_Allreduce.
const (
	Healthy  Trouble = "healthy"
	Skipped  Trouble = "skipped"   // the culprit has gone on to MPI_Finalize
	Stopped  Trouble = "stopped"   // it was stopped by a signal
	Silent   Trouble = "silent"    // it is blocked in a read
	Deadlock Trouble = "deadlock"  // it and the next rank each wait to receive from the other
	LostNode Trouble = "lost-node" // its node is no longer heard, and the others run on
)

// Troubles lists them all.
func Troubles() []Trouble { return []Trouble{Healthy, Skipped, Stopped, Silent, Deadlock, LostNode} }

// Spec describes a job. Only Ranks must be set.
type Spec struct {
	Name string // "simulated" if empty
	User string // "simulated" if empty; believed only from an admin's token
	// A job with a SchedulerID is that Scheduler's.
	Scheduler    wire.Scheduler
	SchedulerID  string
	Ranks        int
	Declared     int           // the size that its nodes state, if that is more than Ranks
	RanksPerNode int           // 128 if zero
	Interval     time.Duration // between heartbeats; a second if zero
	// LinesPerSecond is the output of all ranks together, spread evenly over
	// them, until the trouble starts.
	LinesPerSecond float64
	// Printers, if not zero, is how many of each node's ranks share its lines.
	Printers int
	// Greet makes each rank print a line as it starts and, but for the culprit,
	// another when the trouble starts.
	Greet bool
	// History is how long the job has run already; that much backlog is sent first.
	History time.Duration

	Trouble Trouble // Healthy if empty
	Culprit int32
	// TroubleAfter counts from the first live heartbeat. If it is negative, the
	// trouble began that long ago, and a verdict need not be waited for.
	TroubleAfter time.Duration

	// Edit, if set, may change each frame before it is sent. Nodes count from 0,
	// and call it from goroutines of their own.
	Edit func(node int, frame *wire.Frame)
}

// Job is a simulated job that a server knows of.
type Job struct {
	ID     int64
	launch string
	spec   Spec
	server *Server
	link   *uplink.Link
	zero   time.Time    // of its nodes' clocks
	onset  atomic.Int64 // when its trouble starts, on those clocks
	nodes  []*node
}

// Open says hello for a new job. It sends no heartbeat yet.
func (s *Server) Open(ctx context.Context, spec Spec) (*Job, error) {
	spec.Name, spec.User = cmp.Or(spec.Name, "simulated"), cmp.Or(spec.User, "simulated")
	spec.RanksPerNode, spec.Interval = cmp.Or(spec.RanksPerNode, 128), cmp.Or(spec.Interval, time.Second)
	spec.Trouble = cmp.Or(spec.Trouble, Healthy)
	spec.History = max(spec.History, 0)
	if err := spec.check(); err != nil {
		return nil, err
	}
	hello := wire.Hello{Version: "simulated", Job: wire.Job{
		Cluster: "simulated", Scheduler: wire.NoScheduler, Key: rand.Text(), User: spec.User, Name: spec.Name, Named: true,
		Age: max(spec.History, -spec.TroubleAfter),
	}}
	if spec.SchedulerID != "" {
		hello.Job.Scheduler, hello.Job.SchedulerID, hello.Job.Key = spec.Scheduler, spec.SchedulerID, ""
	}
	link := uplink.New(s.endpoint, hello)
	welcome, err := retry(ctx, s, func() (wire.Welcome, error) { return link.Hello(ctx) })
	if err != nil {
		return nil, fmt.Errorf("open a simulated job: %w", err)
	}
	j := &Job{ID: welcome.JobID, spec: spec, server: s, link: link, zero: time.Now().Add(-hello.Job.Age)}
	return j.Another("simulated"), nil
}

// Another returns the same job, with new nodes that report a launch of the given key.
func (j *Job) Another(launch string) *Job {
	next := &Job{ID: j.ID, launch: launch, spec: j.spec, server: j.server, link: j.link, zero: j.zero}
	next.TroubleAfter(j.spec.TroubleAfter)
	for first := 0; first < j.spec.Ranks; first += j.spec.RanksPerNode {
		next.nodes = append(next.nodes, newNode(next, first, min(j.spec.RanksPerNode, j.spec.Ranks-first)))
	}
	return next
}

func (s Spec) check() error {
	switch {
	case s.Ranks < 1 || s.Ranks > wire.MaxRanks:
		return fmt.Errorf("a job has 1 to %d ranks, not %d", wire.MaxRanks, s.Ranks)
	case s.RanksPerNode < 1 || s.RanksPerNode > wire.MaxNodeRanks:
		return fmt.Errorf("a node has 1 to %d ranks, not %d", wire.MaxNodeRanks, s.RanksPerNode)
	case !slices.Contains(Troubles(), s.Trouble):
		return fmt.Errorf("the trouble %q is not one of %v", s.Trouble, Troubles())
	case s.Culprit < 0 || int(s.Culprit) >= s.Ranks:
		return fmt.Errorf("the culprit %d is not one of the %d ranks", s.Culprit, s.Ranks)
	case s.Interval < 0 || s.LinesPerSecond < 0:
		return errors.New("neither the interval nor the rate of output may be negative")
	}
	return nil
}

// TroubleAfter moves the start of the job's trouble to that long from now. A
// long time makes a job that is in trouble recover.
func (j *Job) TroubleAfter(d time.Duration) { j.onset.Store(int64(j.now() + d)) }

func (j *Job) now() time.Duration { return time.Since(j.zero) }

// Run sends heartbeats until ctx ends, with the nodes spread over the interval.
// It fails only if the server refuses something for good.
func (j *Job) Run(ctx context.Context) error {
	return j.onEachNode(ctx, -1, (*node).run)
}

// Beat sends one heartbeat from every node, for a caller that does not Run.
func (j *Job) Beat(ctx context.Context) error {
	return j.onEachNode(ctx, 64, func(n *node, ctx context.Context) error { return n.beat(ctx, false) })
}

// Exit sends the last heartbeats of ranks that have finished. The job goes on.
func (j *Job) Exit(ctx context.Context) error {
	return j.onEachNode(ctx, 64, func(n *node, ctx context.Context) error { return n.beat(ctx, true) })
}

// End lets all ranks exit and completes the job. Call it after Run has
// returned. A job in trouble is cancelled instead, with no last word from its nodes.
func (j *Job) End(ctx context.Context) error {
	end := wire.End{State: wire.Cancelled, ExitCode: 143}
	if _, troubled := j.troubleAt(j.now()); !troubled {
		end = wire.End{State: wire.Completed}
		if err := j.Exit(ctx); err != nil {
			return err
		}
	}
	_, err := retry(ctx, j.server, func() (any, error) { return nil, j.link.End(ctx, end) })
	return err
}

func (j *Job) onEachNode(ctx context.Context, atOnce int, work func(*node, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, n := range j.nodes {
		group.Go(func() error { return work(n, ctx) })
	}
	return group.Wait()
}

// troubleAt says whether the job is in trouble at a time, and since when.
func (j *Job) troubleAt(at time.Duration) (onset time.Duration, troubled bool) {
	onset = time.Duration(j.onset.Load())
	return onset, j.spec.Trouble != Healthy && at >= onset
}
