package judge

import (
	"slices"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func (s *timeline) wantMarks(marks ...mark) {
	s.Helper()
	if !slices.Equal(s.marks, marks) {
		s.Errorf("the marks are %v, not %v", s.marks, marks)
	}
}

// cut lets only the first node report for a while, and its ranks wait.
func (s *timeline) cut(d time.Duration) {
	s.heard = 1
	s.beat(d, computes)
	s.heard = len(s.nodes)
}

func TestAProgramsOwnHangMarksNoNode(t *testing.T) {
	for _, culprit := range []behaviour{computes, isBlocked, isStopped, finalizes, isKilled} {
		s := newTimeline(t)
		s.beat(15*time.Minute, culprit)
		s.wantMarks()
	}
}

func TestARankStuckInTheKernelMarksItsNode(t *testing.T) {
	s := newTimeline(t)
	s.beat(time.Minute, isInKernel)
	s.wantMarks(mark{"n2", api.NodeInKernel})
}

func TestANodeThatIsCutOffIsMarkedEachTime(t *testing.T) {
	s := newTimeline(t)
	s.cut(time.Minute)
	s.beat(time.Minute, works)
	s.cut(time.Minute)
	s.wantMarks(mark{"n2", api.NodeLost}, mark{"n2", api.NodeLost})
}

func TestAJobWhoseNodesAllFallSilentBlamesNone(t *testing.T) {
	for _, apart := range []time.Duration{0, 5 * time.Second, 15 * time.Second} {
		s := newTimeline(t)
		s.cut(apart)
		s.silence(time.Hour)
		s.wantMarks()
	}
}

func TestTheSchedulersWordOfAFailedNodeIsEnough(t *testing.T) {
	s := newTimeline(t)
	s.cut(8 * time.Second)
	s.launch.JobState, s.launch.EndReason, s.launch.JobEndedAt = wire.Failed, wire.NodeFailure, new(s.now)
	s.silence(time.Minute)
	s.wantMarks(mark{"n2", api.NodeLost})
}

func TestOnlySomeCrashesMayBeHardware(t *testing.T) {
	for _, c := range []struct {
		signal string
		rank   int32
		nodes  int
		want   bool
	}{{"SIGSEGV", 3, 2, true}, {"SIGSEGV", 0, 1, true}, {"SIGBUS", 0, 2, true}, {"SIGSEGV", 0, 2, false}, {"SIGFPE", 3, 2, false}, {"SIGKILL", 3, 2, false}} {
		v := api.Verdict{Culprits: rankset.Of(c.rank), Roles: []api.Role{{Nodes: []string{"n1"}}}, Crash: &api.PostMortem{Cause: api.BySignal, Signal: c.signal}}
		if got := mayBeHardware(v, diagnose.Launch{Nodes: make([]diagnose.Node, c.nodes)}); got != c.want {
			t.Errorf("%+v gives %t", c, got)
		}
	}
}
