package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/measured"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// kind is what a job does, and so what must be said of it.
type kind int

const (
	healthy kind = iota
	hung
	crashed
	idle
	task // of an array
	kinds
)

var kindNames = [kinds]string{"healthy", "hung", "crashed", "idle", "array tasks"}

const tasksInArray = 50

type soak struct {
	server  *measured.Server
	client  *simulated.Server
	started time.Time

	// Counts of the jobs that have come and gone.
	played                 [kinds]atomic.Int64
	falseIncidents, missed atomic.Int64
	arrays                 atomic.Int64
}

// fillSlot runs one job after another until ctx ends.
func (s *soak) fillSlot(ctx context.Context) error {
	for {
		if err := s.runRandom(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// runRandom makes a hang or an idle job last for long enough to be noticed.
func (s *soak) runRandom(ctx context.Context) error {
	spec := simulated.Spec{Ranks: 4 << rand.IntN(8), Greet: true, LinesPerSecond: 20 * rand.Float64(), Trouble: simulated.Healthy}
	life := 5*time.Second + rand.N(time.Minute)
	switch culprit := rand.Int32N(int32(spec.Ranks)); rand.IntN(10) {
	case 0, 1:
		hangs := []simulated.Trouble{simulated.Skipped, simulated.Stopped, simulated.Silent, simulated.Deadlock}
		spec.Trouble, spec.Culprit, spec.TroubleAfter = hangs[rand.IntN(len(hangs))], culprit, life/4
		return s.runJob(ctx, hung, spec, spec.TroubleAfter+4*stallAfter)
	case 2:
		spec.Edit = func(_ int, frame *wire.Frame) { crash(frame, culprit) }
		return s.runJob(ctx, crashed, spec, life)
	case 3:
		return s.runJob(ctx, idle, simulated.Spec{Ranks: 1, Trouble: simulated.Silent}, life+2*stallAfter)
	case 4:
		return s.runArray(ctx)
	}
	return s.runJob(ctx, healthy, spec, life)
}

// crash turns a last frame into that of a launch in which one rank had a fault, and the launcher ended the rest.
func crash(frame *wire.Frame, culprit int32) {
	for i := 0; frame.Final && i < len(frame.Ranks); i++ {
		r := &frame.Ranks[i]
		r.Phase, r.State, r.Exit, r.Detail.Death = wire.Active, wire.ProcKilled, uint8(syscall.SIGKILL), &wire.Death{EndedBy: wire.ByLauncher}
		if r.Rank == culprit {
			r.Exit, r.Detail.Death = uint8(syscall.SIGSEGV), &wire.Death{Ago: time.Second}
		}
	}
}

func (s *soak) runArray(ctx context.Context) error {
	array := s.arrays.Add(1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(10)
	for i := range tasksInArray {
		spec := simulated.Spec{Ranks: 1, Greet: true, Scheduler: "slurm", SchedulerID: fmt.Sprint(array, "_", i)}
		group.Go(func() error { return s.runJob(ctx, task, spec, 2*time.Second+rand.N(5*time.Second)) })
	}
	return group.Wait()
}

func (s *soak) runJob(ctx context.Context, kind kind, spec simulated.Spec, life time.Duration) error {
	job, err := s.client.Open(ctx, spec)
	if err != nil {
		return err
	}
	alive, cancel := context.WithTimeout(ctx, life)
	defer cancel()
	group, alive := errgroup.WithContext(alive)
	group.Go(func() error { return job.Run(alive) })
	if rand.IntN(10) == 0 {
		group.Go(func() error { return s.server.WatchPage(alive, job.ID, func([]api.RankState) {}) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := job.End(ctx); err != nil {
		return err
	}
	return s.count(ctx, job.ID, kind)
}

// count looks at what was said of a job, once it has been judged for the last time.
func (s *soak) count(ctx context.Context, jobID int64, kind kind) error {
	var incidents int64
	var summary string
	var live, hasCrashed bool
	// Launches that are killed with no word are closed only much later.
	for first := true; first || live && kind != hung && kind != idle; first = false {
		time.Sleep(500 * time.Millisecond)
		err := s.server.DB.QueryRow(ctx, `
			SELECT (SELECT count(*) FROM incidents WHERE job_id = $1), coalesce(verdict->>'summary', ''), ended_at IS NULL, health = 'crashed'
			FROM launches WHERE job_id = $1`, jobID).Scan(&incidents, &summary, &live, &hasCrashed)
		if err != nil {
			return fmt.Errorf("count the incidents of job %d: %w", jobID, err)
		}
	}
	s.played[kind].Add(1)
	if kind == hung {
		incidents--
	}
	switch {
	case incidents > 0 || hasCrashed && kind != crashed:
		s.falseIncidents.Add(1)
	case incidents < 0 || !hasCrashed && kind == crashed:
		s.missed.Add(1)
	default:
		return nil
	}
	fmt.Printf("job %d (%s) was misjudged: %s\n", jobID, kindNames[kind], summary)
	return nil
}

func (s *soak) jobs() (count int64) {
	for i := range s.played {
		count += s.played[i].Load()
	}
	return count
}
