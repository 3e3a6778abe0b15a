package poll

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func job(attempt int, state wire.JobState) wire.Record {
	return wire.Record{SchedulerID: "7", User: "ann", Attempt: attempt, State: state, StartedAt: time.Unix(1000, 0)}
}

func TestTrackerSendsEachEndOnceAndFirst(t *testing.T) {
	var tr tracker
	poll := func(want string, listed ...wire.Record) {
		t.Helper()
		var got []string
		for _, j := range tr.observe(listed, nil, time.Unix(2000, 0)) {
			got = append(got, fmt.Sprint(j.Attempt, " ", j.State))
		}
		if strings.Join(got, ", ") != want {
			t.Fatalf("sent %q, want %q", got, want)
		}
	}
	poll("0 running", job(0, wire.Running))
	poll("0 ended, 1 pending", job(1, wire.Pending))
	poll("0 ended, 1 running", job(1, wire.Running)) // the server was away
	tr.delivered()
	poll("1 ended, 1 pending", job(1, wire.Pending)) // Grid Engine's second rerun
	tr.delivered()
	inError := job(1, wire.Pending)
	inError.InError = true
	poll("1 running", job(1, wire.Running))
	poll("1 pending", inError)
	poll("1 failed", job(1, wire.Failed))
	tr.delivered()
	poll("", job(1, wire.Failed))
	poll("")
}

func TestAnOrderIsOnlyForItsOwnRun(t *testing.T) {
	order := wire.ActionOrder{SchedulerID: "7", User: "ann", Attempt: 1, StartedAt: time.Unix(1000, 0)}
	if _, objection := target(order, []wire.Record{job(1, wire.Running)}); objection != "" {
		t.Errorf("the right run was spared: %s", objection)
	}
	for want, change := range map[string]func(*wire.Record){
		"no longer lists": func(j *wire.Record) { j.SchedulerID = "8" },
		"another user's":  func(j *wire.Record) { j.User = "bob" },
		"later run":       func(j *wire.Record) { j.Attempt++ },
		"a later run":     func(j *wire.Record) { j.StartedAt = j.StartedAt.Add(time.Second) },
		"suspended":       func(j *wire.Record) { j.State = wire.Suspended },
	} {
		listed := job(1, wire.Running)
		change(&listed)
		if _, objection := target(order, []wire.Record{listed}); !strings.Contains(objection, want) {
			t.Errorf("the objection is %q, want %q", objection, want)
		}
	}
}

func TestALongQueueOrASlowSchedulerIsPolledLessOften(t *testing.T) {
	for _, c := range []struct {
		jobs               int
		listing, set, want time.Duration
	}{
		{100, 20 * time.Millisecond, 0, 5 * time.Second},
		{50_000, 20 * time.Millisecond, 0, 15 * time.Second},
		{100, time.Second, 0, 20 * time.Second},
		{200_000, time.Minute, 0, 30 * time.Second},
		{200_000, time.Minute, 2 * time.Minute, 2 * time.Minute},
	} {
		p := Poller{config: Config{Interval: c.set}, listing: c.listing, tracker: tracker{last: map[attempt]wire.Record{}}}
		for i := range c.jobs {
			p.tracker.last[attempt{number: i}] = wire.Record{}
		}
		if got := p.pause(); got != c.want {
			t.Errorf("%+v: the pause is %s", c, got)
		}
	}
}
