package node

import (
	"os"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// timeline feeds snapshots to a rank's calls, one a second.
type timeline struct {
	calls callClocks
	now   time.Duration
}

func (l *timeline) second(threads ...probe.Thread) wire.Rank {
	l.now += time.Second
	snapshot := probe.Snapshot{Info: probe.Info{PID: os.Getpid(), Phase: wire.Active}, Threads: threads}
	l.calls.observe(snapshot, l.now)
	var beat wire.Rank
	l.calls.describe(&beat, snapshot, false, os.Getpid(), symbols.NewSites(&symbols.Table{}), &pythonView{}, l.now)
	return beat
}

func (l *timeline) seconds(n int, threads ...probe.Thread) (beat wire.Rank) {
	for range n {
		beat = l.second(threads...)
	}
	return beat
}

func in(call string, changes uint64) probe.Thread {
	thread := wire.Thread{TID: int32(os.Getpid()), Activity: wire.Activity{Call: call}}
	return probe.Thread{Thread: thread, Changes: changes, Inside: call != ""}
}

func polled(times uint64) probe.Thread {
	thread := in("MPI_Test", 1)
	thread.Polling, thread.Polls, thread.Inside = true, times, false
	return thread
}

func want(t *testing.T, beat wire.Rank, call string, seconds time.Duration) {
	t.Helper()
	if beat.Call != call || beat.For != seconds*time.Second {
		t.Errorf("got %q for %v, want %q for %d s", beat.Call, beat.For, call, seconds)
	}
}

func TestTheSameCallAgainIsNotTheSameWait(t *testing.T) {
	l := timeline{calls: newCalls(0)}
	want(t, l.seconds(4, in("MPI_Bcast", 1)), "MPI_Bcast", 3)
	want(t, l.second(in("MPI_Bcast", 3)), "MPI_Bcast", 0)
	if l.calls.still {
		t.Error("it counts as standing still")
	}
}

func TestABusyThreadDoesNotHideAStuckOne(t *testing.T) {
	l := timeline{calls: newCalls(0)}
	stuck := in("MPI_Recv", 1)
	stuck.TID++
	var beat wire.Rank
	for i := range uint64(5) {
		beat = l.second(in("MPI_Allreduce", 2*i+1), stuck)
	}
	want(t, beat, "MPI_Recv", 4)
	if beat.Idle != 0 || !l.calls.still {
		t.Errorf("idle for %v; still is %v", beat.Idle, l.calls.still)
	}
}

func TestPollingIsWaitingUntilThePollsStop(t *testing.T) {
	l := timeline{calls: newCalls(0)}
	l.seconds(60, in("", 1))
	want(t, l.second(polled(1)), "MPI_Test", 0)
	want(t, l.seconds(2, polled(2)), "MPI_Test", 2)
	want(t, l.seconds(2, polled(3)), "MPI_Test", 4)
	want(t, l.seconds(9, polled(3)), "", 10)
}

func TestLongSleepsBetweenPollsAreLearned(t *testing.T) {
	l := timeline{calls: newCalls(0)}
	l.seconds(10, polled(1))
	want(t, l.seconds(10, polled(2)), "MPI_Test", 19)
	want(t, l.seconds(30, polled(2)), "", 39)
}

func TestTheClockPausesInSuspension(t *testing.T) {
	var c clock
	start := c.advance(time.Hour)
	c.advance(time.Hour + time.Second)
	if watched := c.advance(2*time.Hour) - start; watched != time.Second+tick {
		t.Errorf("watched for %v", watched)
	}
}
