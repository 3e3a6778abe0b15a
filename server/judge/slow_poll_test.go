package judge

import (
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/jobs"
)

func polledTimeline(t *testing.T, scheduler wire.Scheduler) *timeline {
	s := newTimeline(t)
	s.launch.Scheduler, s.launch.Scheduled, s.launch.ListedAt = scheduler, true, new(s.now)
	return s
}

// killAll has rank 3 die of SIGKILL, and the others fail in their wait.
func (s *timeline) killAll() {
	for n := range s.nodes {
		frame := &s.nodes[n].Frame
		frame.Seq, frame.Final = frame.Seq+1, true
		for i := range frame.Ranks {
			r := &frame.Ranks[i]
			if r.State, r.Exit = wire.ProcExited, 1; r.Rank == 3 {
				r.State, r.Exit, r.Detail.Death = wire.ProcKilled, 9, &wire.Death{}
			}
		}
	}
}

func TestAKilledLaunchWaitsForTheNextPoll(t *testing.T) {
	for name, c := range map[string]struct {
		state  wire.JobState
		reason wire.EndReason
		health api.Health
	}{
		"cancelled":     {wire.Cancelled, "", api.OK},
		"out of memory": {wire.Failed, wire.MemoryLimit, api.Crashed},
	} {
		t.Run(name, func(t *testing.T) {
			s := polledTimeline(t, slurm.Name)
			s.killAll()
			killedAt := s.now
			s.silence(29 * time.Second)
			if s.want(api.Unknown); s.ended != jobs.Live {
				t.Fatal("the launch was closed before the scheduler could speak")
			}
			s.launch.ListedAt, s.launch.JobState, s.launch.EndReason, s.launch.JobEndedAt = new(s.now), c.state, c.reason, &killedAt
			s.silence(time.Second)
			if got := s.tracker.published; got.Health != c.health || s.ended != jobs.Ended {
				t.Errorf("it is in state %d, and %s: %s", s.ended, got.Health, got.Summary)
			}
		})
	}
}

func TestAKilledLaunchEndsOnceAPollHasNothingToAdd(t *testing.T) {
	s := polledTimeline(t, slurm.Name)
	s.killAll()
	s.silence(29 * time.Second)
	s.launch.ListedAt = new(s.now)
	if s.silence(time.Second); s.ended != jobs.Ended || !s.tracker.published.Culprits.Equal(rankset.Of(3)) {
		t.Errorf("it is in state %d: %s", s.ended, s.tracker.published.Summary)
	}
}

func TestAFinalStateMayTakeTwoSlowPolls(t *testing.T) {
	s := polledTimeline(t, sge.Name)
	s.killAll()
	s.launch.ListedAt, s.launch.JobState, s.launch.JobEndedAt = new(s.now), wire.Ended, new(s.now)
	if s.silence(34 * time.Second); s.ended != jobs.Live {
		t.Fatal("the launch was closed before the accounting could be read")
	}
	s.launch.ListedAt = new(s.now)
	if s.silence(time.Second); s.ended != jobs.PresumedEnded {
		t.Errorf("it is in state %d", s.ended)
	}
}

func TestAStoppedFirstNodeWaitsForTheNextPoll(t *testing.T) {
	s := polledTimeline(t, sge.Name)
	stopFirstNode := func(d time.Duration) {
		for range d / time.Second {
			s.ended = jobs.Ended // which keeps the judge away
			s.beat(time.Second, isBlocked)
			for i := range s.nodes[0].Frame.Ranks {
				r := &s.nodes[0].Frame.Ranks[i]
				r.State, r.SinceCPU = wire.ProcStopped, r.Idle
			}
			s.ended = jobs.Live
			s.judge()
		}
	}
	stopFirstNode(40 * time.Second)
	s.want(api.Unknown)
	s.launch.ListedAt = new(s.now)
	stopFirstNode(40 * time.Second)
	s.want(api.Stalled, "opened stalled")
}
