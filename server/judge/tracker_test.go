package judge

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/views"
)

// timeline plays a launch of four ranks on two nodes to a tracker, on a fake clock.
type timeline struct {
	*testing.T
	tracker    tracker
	launch     jobs.Launch
	now        time.Time
	heardSince time.Time
	nodes      []diagnose.Node
	// movedAt is when each rank last made progress.
	movedAt [4]time.Time
	alerts  []string
	marks   []mark
	heard   int // how many of the nodes report
	armed   bool
	ended   jobs.LaunchState
}

// What rank 3 does. Unless it works, the others wait for it in a barrier.
type behaviour int

const (
	works behaviour = iota
	computes
	isBlocked
	isStopped
	finalizes
	isKilled
	isInKernel
)

func newTimeline(t *testing.T) *timeline {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := &timeline{T: t, now: start, heard: 2, launch: jobs.Launch{Size: 4, StartedAt: start, JobState: wire.Running}}
	s.nodes = []diagnose.Node{{Name: "n1", Source: wire.FromProbe}, {Name: "n2", Source: wire.FromProbe}}
	s.beat(time.Minute, works)
	return s
}

func (s *timeline) sample(rank int32, culprit behaviour) wire.Rank {
	if culprit == works {
		s.movedAt[rank] = s.now
	}
	still := s.now.Sub(s.movedAt[rank])
	r := wire.Rank{Rank: rank, Phase: wire.Active, State: wire.ProcRunning, Idle: still, SinceOutput: still, SinceFileIO: still}
	r.For = still
	world := wire.Comm{ID: wire.World, Size: 4, Rank: rank, Position: 7}
	switch {
	case rank < 3:
		world.Position++
		r.Call, r.Kind, r.Comm, r.Position = "MPI_Barrier", wire.Collective, wire.World, world.Position
	case culprit == isBlocked:
		r.State, r.SinceCPU = wire.ProcSleeping, still
	case culprit == isStopped:
		r.State, r.SinceCPU = wire.ProcStopped, still
	case culprit == finalizes:
		r.Phase, r.Call, r.Kind = wire.Finalizing, "MPI_Finalize", wire.Finalize
	case culprit == isInKernel:
		r.State, r.SinceCPU = wire.ProcInKernel, still
	case culprit == isKilled:
		r.State, r.Exit = wire.ProcKilled, 9
	}
	r.Detail = &wire.Detail{Comms: []wire.Comm{world}, Full: true, Threads: []wire.Thread{{Activity: r.Activity, SinceCPU: r.SinceCPU}}}
	return r
}

// beat lets both nodes report each second for a while.
func (s *timeline) beat(d time.Duration, culprit behaviour) {
	for range d / time.Second {
		s.now = s.now.Add(time.Second)
		for i := range s.heard {
			node := &s.nodes[i]
			node.SampledAt = s.now
			node.Frame = wire.Frame{Seq: node.Frame.Seq + 1, Interval: time.Second,
				Ranks: []wire.Rank{s.sample(int32(2*i), culprit), s.sample(int32(2*i+1), culprit)}}
		}
		s.judge()
	}
}

// silence lets time pass with no heartbeat.
func (s *timeline) silence(d time.Duration) {
	for range d / time.Second {
		s.now = s.now.Add(time.Second)
		s.judge()
	}
}

// judge does what recording an update would do to the database.
func (s *timeline) judge() {
	if s.ended != jobs.Live {
		return
	}
	limits := views.Thresholds{StallAfter: 30 * time.Second, HungAfter: 10 * time.Minute}.Limits(s.launch)
	r := s.tracker.decide(s.launch, s.tracker.observe(views.Input(s.launch, s.nodes, s.heardSince), s.now, limits))
	if r == nil {
		return
	}
	if r.event != "" {
		alert := fmt.Sprint(strings.TrimPrefix(string(r.event), "incident."), " ", r.Verdict.Health, " ", r.resolution)
		s.alerts = append(s.alerts, strings.TrimSpace(alert))
	}
	s.marks = slices.AppendSeq(s.marks, maps.Keys(r.marks))
	if r.Resumed {
		s.launch.ResumedAt = new(s.now)
	}
	if r.evidence || r.disarm {
		s.armed = r.evidence && r.Verdict.Health == api.Hung
	}
	was := s.launch.Recovered
	s.ended, s.launch.Recovered = r.State, jobs.Waits{Blocked: max(was.Blocked, r.recovered.Blocked), Busy: max(was.Busy, r.recovered.Busy)}
}

func (s *timeline) want(health api.Health, alerts ...string) {
	s.Helper()
	if got := s.tracker.published; got.Health != health || !slices.Equal(s.alerts, alerts) {
		s.Fatalf("%s after the alerts %q, want %s after %q: %s", got.Health, s.alerts, health, alerts, got.Summary)
	}
}

func TestStallBecomesAHangAndRecovers(t *testing.T) {
	s := newTimeline(t)
	s.beat(29*time.Second, isStopped)
	s.want(api.OK)
	s.beat(3*time.Second, isStopped)
	s.want(api.Stalled, "opened stalled")
	s.beat(10*time.Minute, isStopped)
	s.want(api.Hung, "opened stalled", "changed hung")

	s.beat(time.Second, works)
	if s.armed {
		t.Error("a policy could still cancel a job that has moved")
	}
	s.beat(4*time.Second, works)
	s.want(api.OK, "opened stalled", "changed hung", "resolved ok recovered")
	s.beat(32*time.Second, isStopped)
	s.want(api.Stalled, "opened stalled", "changed hung", "resolved ok recovered", "opened stalled")
}

func TestProofIsPublishedAtOnce(t *testing.T) {
	s := newTimeline(t)
	s.beat(2*time.Second, finalizes)
	s.want(api.Hung, "opened hung")
}

func TestWaitThatJustTouchesTheThresholdRaisesNothing(t *testing.T) {
	s := newTimeline(t)
	for range 5 {
		s.beat(30*time.Second, isBlocked)
		s.beat(time.Second, works)
	}
	s.want(api.OK)
}

func TestJobLearnsItsOwnThreshold(t *testing.T) {
	s := newTimeline(t)
	for range 5 {
		s.beat(time.Minute, isBlocked)
		s.beat(10*time.Second, works)
	}
	s.want(api.OK, "opened stalled", "resolved ok recovered")
	s.beat(95*time.Second, isBlocked)
	s.want(api.Stalled, "opened stalled", "resolved ok recovered", "opened stalled")
}

func TestWaitsThatGrowSlowlyWidenTheThresholdWithNoIncident(t *testing.T) {
	for culprit, unit := range map[behaviour]time.Duration{isBlocked: time.Second, computes: 20 * time.Second} {
		s := newTimeline(t)
		for _, wait := range []time.Duration{25, 33, 45, 60} {
			s.beat(wait*unit, culprit)
			s.beat(10*time.Second, works)
		}
		s.want(api.OK)
		s.beat(100*unit, culprit)
		s.want(api.Stalled, "opened stalled")
	}
}

func TestWaitingForWorkDoesNotWidenTheWaitForABlockedRank(t *testing.T) {
	s := newTimeline(t)
	s.beat(9*time.Minute, computes)
	if findings := s.tracker.published.Findings; len(findings) != 1 || findings[0].Kind != api.IdleRanks {
		t.Errorf("the findings are %+v", findings)
	}
	s.beat(10*time.Second, works)
	s.beat(35*time.Second, isBlocked)
	s.want(api.Stalled, "opened stalled")
}

func TestOurOutageIsNotTheJobsSilence(t *testing.T) {
	s := newTimeline(t)
	s.now = s.now.Add(time.Hour)
	s.heardSince = s.now
	s.silence(9 * time.Second)
	s.want(api.Unknown)
	s.beat(time.Second, works)
	s.want(api.OK)
}

func TestRestartedCollectorIsNoRecovery(t *testing.T) {
	s := newTimeline(t)
	s.beat(40*time.Second, isStopped)
	s.nodes[0].Frame.Seq, s.nodes[1].Frame.Seq, s.movedAt = 0, 0, [4]time.Time{s.now, s.now, s.now, s.now}
	s.beat(20*time.Second, isStopped)
	s.want(api.Unknown, "opened stalled")
	s.beat(20*time.Second, isStopped)
	s.want(api.Stalled, "opened stalled")
}

func TestSuspensionPausesTheClocks(t *testing.T) {
	s := newTimeline(t)
	s.beat(20*time.Second, isBlocked)
	s.launch.JobState = wire.Suspended
	s.silence(time.Hour)
	s.want(api.Unknown)
	s.launch.JobState = wire.Running
	s.beat(25*time.Second, computes) // its ranks claim to have waited for the whole hour
	s.want(api.OK)
	if s.ended != jobs.Live {
		t.Error("the suspended launch was ended")
	}
}

func TestKilledJobEnds(t *testing.T) {
	s := newTimeline(t)
	s.silence(20 * time.Second)
	s.want(api.Unknown)
	s.silence(silentFor)
	s.want(api.OK)
	if s.ended != jobs.PresumedEnded {
		t.Errorf("the launch's ending is %d", s.ended)
	}
}

func TestJobThatHungAndWasKilledUnjudgedIsUnknown(t *testing.T) {
	for culprit, want := range map[behaviour]api.Health{finalizes: api.Unknown, works: api.OK} {
		s := newTimeline(t)
		s.ended = jobs.Ended // which keeps the judge away
		s.beat(time.Minute, culprit)
		s.ended, s.now = jobs.Live, s.now.Add(time.Minute)
		s.launch.JobState, s.launch.EndReason, s.launch.JobEndedAt = wire.Failed, wire.TimeLimit, new(s.now)
		s.silence(time.Minute)
		if s.want(want); s.ended != jobs.Ended {
			t.Errorf("the launch is in state %d", s.ended)
		}
	}
}

func TestJobKilledWhileHeldKeepsItsEvidence(t *testing.T) {
	for name, kill := range map[string]func(*timeline){
		"without a word":    func(s *timeline) { s.silence(heldSilentFor) },
		"its culprit first": func(s *timeline) { s.beat(5*time.Second, isKilled); s.silence(time.Minute) },
		"after being continued": func(s *timeline) {
			s.beat(time.Second, works)
			s.beat(time.Second, isKilled)
			s.launch.JobEndedAt = new(s.now)
			s.silence(3 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTimeline(t)
			s.beat(45*time.Second, isStopped)
			kill(s)
			s.want(api.Stalled, "opened stalled", "resolved stalled ended")
			if summary := s.tracker.published.Summary; !strings.Contains(summary, "stopped by a signal") || !strings.Contains(summary, "45 s") {
				t.Errorf("it ended with %q", summary)
			}
		})
	}
}

func TestCutInTheMiddleOfAHangIsOneIncident(t *testing.T) {
	for name, c := range map[string]struct {
		culprit behaviour
		polled  bool
		cut     time.Duration
		health  api.Health
	}{
		"unproved":                 {isBlocked, false, time.Minute, api.Stalled},
		"proved":                   {finalizes, false, time.Minute, api.Hung},
		"for hours, with a poller": {finalizes, true, 3 * time.Hour, api.Hung},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTimeline(t)
			s.launch.Scheduled = c.polled
			s.beat(45*time.Second, c.culprit)
			s.silence(c.cut)
			s.want(api.Unknown, "opened "+string(c.health))
			s.beat(5*time.Second, c.culprit)
			s.want(c.health, "opened "+string(c.health))
			s.launch.JobState, s.launch.JobEndedAt = wire.Cancelled, new(s.now)
			s.silence(3 * time.Second)
			s.want(c.health, "opened "+string(c.health), "resolved "+string(c.health)+" ended")
		})
	}
}

func TestLosingSightOfTheHeldRanksIsNoRecovery(t *testing.T) {
	s := newTimeline(t)
	s.beat(45*time.Second, isStopped)
	// The first node's ranks, which waited, are cut off. Rank 2 is not among those that wait for rank 3.
	s.nodes[1].Frame.Ranks[0].Activity, s.nodes[1].Frame.Ranks[0].Detail = wire.Activity{}, nil
	s.tracker.incident.verdict.Groups = []api.Group{{State: api.Stuck, Ranks: rankset.Of(0, 1)}}
	for range 60 {
		s.now = s.now.Add(time.Second)
		s.nodes[1].SampledAt, s.nodes[1].Frame.Ranks[0].Idle = s.now, 0
		if s.now.Sub(s.nodes[0].SampledAt) > 10*time.Second {
			s.judge()
		}
	}
	s.want(api.Unknown, "opened stalled")
}

func TestStallThatEndsUnheardDoesNotStay(t *testing.T) {
	for name, goOn := range map[string]func(*timeline){
		"the job completes": func(s *timeline) {
			s.launch.JobState, s.launch.JobEndedAt = wire.Ended, new(s.now)
			s.silence(15 * time.Second)
			s.launch.JobState = wire.Completed
		},
		"its next step starts": func(s *timeline) { s.launch.NextLaunchAt = new(s.now.Add(time.Second)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newTimeline(t)
			s.launch.Scheduled = true
			s.beat(40*time.Second, isBlocked)
			goOn(s)
			s.silence(time.Minute)
			s.want(api.Unknown, "opened stalled", "resolved unknown ended")
		})
	}
}

func TestNamesFromTheJobCanBeStored(t *testing.T) {
	text := postgres.JSON(&api.Verdict{Summary: "nul \x00, and the text \\u0000"})
	var back api.Verdict
	if err := json.Unmarshal(text, &back); err != nil || back.Summary != "nul \ufffd, and the text \\u0000" {
		t.Errorf("%s came back as %q: %v", text, back.Summary, err)
	}
}
