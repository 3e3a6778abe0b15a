package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/measured"
	"github.com/rankwatch/rankwatch/bench/simulated"
)

type soak struct {
	server  *measured.Server
	client  *simulated.Server
	started time.Time

	// Counts of the jobs that have come and gone.
	healthy, hung, falseIncidents, missedHangs atomic.Int64
}

// fillSlot runs one job after another until ctx ends.
func (s *soak) fillSlot(ctx context.Context) error {
	for {
		if err := s.runJob(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// randomJob makes one job in five hang, for long enough to be noticed.
func randomJob() (spec simulated.Spec, life time.Duration) {
	spec = simulated.Spec{Ranks: 4 << rand.IntN(8), Greet: true, LinesPerSecond: 20 * rand.Float64(), Trouble: simulated.Healthy}
	life = 5*time.Second + rand.N(time.Minute)
	if rand.IntN(5) == 0 {
		hangs := []simulated.Trouble{simulated.Skipped, simulated.Stopped, simulated.Silent, simulated.Deadlock}
		spec.Trouble, spec.Culprit, spec.TroubleAfter = hangs[rand.IntN(len(hangs))], rand.Int32N(int32(spec.Ranks)), life/4
		life = spec.TroubleAfter + 4*stallAfter
	}
	return spec, life
}

func (s *soak) runJob(ctx context.Context) error {
	spec, life := randomJob()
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
	return s.count(ctx, job.ID, spec.Trouble)
}

// count looks at a job's incidents before retention takes them.
func (s *soak) count(ctx context.Context, jobID int64, trouble simulated.Trouble) error {
	var incidents int64
	var summary string
	err := s.server.DB.QueryRow(ctx, `SELECT count(*), coalesce(min(verdict->>'summary'), '') FROM incidents WHERE job_id = $1`,
		jobID).Scan(&incidents, &summary)
	if err != nil {
		return fmt.Errorf("count the incidents of job %d: %w", jobID, err)
	}
	if trouble == simulated.Healthy {
		s.healthy.Add(1)
	} else {
		s.hung.Add(1)
		incidents--
	}
	switch {
	case incidents > 0:
		s.falseIncidents.Add(incidents)
		fmt.Printf("job %d (%s) has %d incidents too many: %s\n", jobID, trouble, incidents, summary)
	case incidents < 0:
		s.missedHangs.Add(1)
		fmt.Printf("job %d (%s) has no incident\n", jobID, trouble)
	}
	return nil
}
