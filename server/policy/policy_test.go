package policy

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
)

// scene is one confirmed job that is proved hung, under a policy to cancel.
type scene struct {
	*testing.T
	*Policy
	record wire.Record
	judged api.Verdict // what the judge says now
}

func newScene(t *testing.T, db *pgxpool.Pool) *scene {
	s := &scene{T: t, judged: api.Verdict{Health: api.Hung, Proved: true, Summary: "fresh"}}
	s.Policy = &Policy{
		db: db, config: Config{Action: wire.Cancel, After: time.Hour}, log: slog.New(slog.DiscardHandler),
		verdict: func(context.Context, int64) (api.Verdict, error) { return s.judged, nil },
	}
	s.record = wire.Record{
		Cluster: "c", Scheduler: slurm.Name, SchedulerID: "7", User: "ann", Account: "bio", Partition: "main",
		State: wire.Running, StartedAt: time.Now().Add(-time.Hour).Truncate(time.Second),
	}
	s.exec(`DELETE FROM actions; DELETE FROM jobs`)
	s.hang()
	return s
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) exec(sql string, args ...any) {
	s.Helper()
	_, err := s.db.Exec(s.Context(), sql, args...)
	s.check(err)
}

func (s *scene) hang() {
	s.Helper()
	id, err := jobs.Announce(s.Context(), s.db, s.record)
	s.check(err)
	s.exec(`
		WITH l AS (INSERT INTO launches (job_id, key, health) VALUES ($1, 'a', 'hung') RETURNING id)
		INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since, hung_at, proved_at)
		SELECT $1, id, 'hung', 'deadlock', '{"summary": "old"}', now(), now(), now() FROM l`, id)
}

// waitOut lets the warning's time pass.
func (s *scene) waitOut() {
	s.Helper()
	s.check(s.step(s.Context()))
	s.exec(`UPDATE actions SET due_at = now()`)
	s.check(s.step(s.Context()))
}

func (s *scene) poll() []wire.ActionOrder {
	s.Helper()
	listing := wire.Listing{Cluster: "c", Scheduler: slurm.Name, Jobs: []wire.Record{s.record}}
	_, err := jobs.Reconcile(s.Context(), s.db, listing)
	s.check(err)
	orders, err := s.TakeOrders(s.Context(), "poller", listing)
	s.check(err)
	return orders
}

// wantAudit compares the record's states, newest first, and returns it.
func (s *scene) wantAudit(want string) []api.PolicyAction {
	s.Helper()
	actions, _, err := read.New(s.db, nil).Actions(s.Context(), auth.Principal{Role: auth.RoleAdmin}, 0, read.JobFilter{}, read.Page{})
	s.check(err)
	var got []string
	for _, a := range actions {
		got = append(got, string(a.Action)+" "+string(a.State))
	}
	if strings.Join(got, ", ") != want {
		s.Fatalf("the audit record is %q, want %q", got, want)
	}
	return actions
}

func TestWarnsThenOrdersOnceWithTheEvidenceSaved(t *testing.T) {
	s := newScene(t, pgtest.New(t))
	s.check(s.step(t.Context()))
	s.check(s.step(t.Context()))
	if s.wantAudit("cancel warned"); len(s.poll()) != 0 {
		t.Fatal("an order before its time")
	}
	s.waitOut()
	if evidence := s.wantAudit("cancel ordered")[0].Evidence; evidence.Summary != "fresh" {
		t.Errorf("the evidence is %+v", evidence)
	}
	orders := s.poll()
	if len(orders) != 1 || orders[0].User != "ann" || !orders[0].StartedAt.Equal(s.record.StartedAt) || len(s.poll()) != 0 {
		t.Fatalf("the orders are %+v", orders)
	}
	if err := s.Settle(t.Context(), "another", orders[0].ID, wire.Outcome{State: wire.ActionFailed}); !errors.Is(err, problem.ErrNotFound) {
		t.Errorf("another poller's report: %v", err)
	}
	s.check(s.Settle(t.Context(), "poller", orders[0].ID, wire.Outcome{State: wire.ActionDone}))
	s.check(s.Settle(t.Context(), "poller", orders[0].ID, wire.Outcome{State: wire.ActionFailed}))
	s.waitOut()
	s.exec(`DELETE FROM jobs`)
	s.wantAudit("cancel done")

	all, err := events.After(t.Context(), s.db, 0, 10)
	s.check(err)
	if len(all) != 3 || !strings.Contains(all[1].Text, "will be cancelled in 1h") || !strings.Contains(all[2].Text, "has been cancelled") {
		t.Errorf("the events are %+v", all)
	}
}

func TestLeavesJobsAlone(t *testing.T) {
	db := pgtest.New(t)
	sql := func(statement string) func(*scene) { return func(s *scene) { s.exec(statement) } }
	for name, change := range map[string]func(*scene){
		"off":              func(s *scene) { s.config = Config{} },
		"user":             func(s *scene) { s.config.ExcludeUsers = []string{"ann"} },
		"account":          func(s *scene) { s.config.ExcludeAccounts = []string{"bio"} },
		"partition":        func(s *scene) { s.config.ExcludePartitions = []string{"main"} },
		"suspended":        func(s *scene) { s.record.State = wire.Suspended; s.poll() },
		"requeued":         func(s *scene) { s.record.Attempt++; s.poll() },
		"id wrapped":       func(s *scene) { s.record.StartedAt = time.Now(); s.poll() },
		"only timed out":   sql(`UPDATE incidents SET proved_at = NULL`),
		"recovered":        sql(`UPDATE incidents SET resolved_at = now()`),
		"an earlier run's": sql(`UPDATE launches SET started_at = now() - interval '1 day'`),
		"a healthy launch": sql(`INSERT INTO launches (job_id, key, health) SELECT id, 'b', 'ok' FROM jobs`),
		"stalled": func(s *scene) {
			s.config.ActOnTimedOut = true
			s.exec(`UPDATE incidents SET health = 'stalled', hung_at = NULL, proved_at = NULL`)
		},
	} {
		t.Run(name+" from the start", func(t *testing.T) {
			s := newScene(t, db)
			change(s)
			s.waitOut()
			s.wantAudit("")
		})
		t.Run(name+" at the last moment", func(t *testing.T) {
			s := newScene(t, db)
			s.waitOut()
			change(s)
			if orders := s.poll(); len(orders) != 0 {
				t.Fatalf("ordered %+v", orders)
			}
			s.waitOut()
			s.wantAudit("cancel withdrawn")
		})
	}
}

func TestCourses(t *testing.T) {
	db := pgtest.New(t)
	for name, story := range map[string]func(*scene){
		"a mere claim is never acted on": func(s *scene) {
			s.exec(`UPDATE jobs SET confirmed_at = NULL`)
			s.waitOut()
			s.wantAudit("")
		},
		"an incident that the judge does not repeat waits": func(s *scene) {
			s.judged = api.Verdict{Health: api.Unknown}
			s.waitOut()
			s.wantAudit("cancel warned")
		},
		"a break in the proof starts the clock again": func(s *scene) {
			s.check(s.step(s.Context()))
			s.exec(`UPDATE incidents SET proved_at = now()`)
			s.waitOut()
			s.wantAudit("cancel warned, cancel withdrawn")
		},
		"a dry run orders nothing": func(s *scene) {
			s.config.DryRun = true
			s.waitOut()
			if s.wantAudit("cancel dry_run"); len(s.poll()) != 0 {
				s.Error("a dry run gave an order")
			}
		},
		"a hang that timed out is a separate choice": func(s *scene) {
			s.exec(`UPDATE incidents SET proved_at = NULL`)
			s.config.ActOnTimedOut, s.judged.Proved = true, false
			s.waitOut()
			s.wantAudit("cancel ordered")
		},
		"an order that nobody takes fails": func(s *scene) {
			s.waitOut()
			s.exec(`UPDATE actions SET ordered_at = now() - interval '1 hour'`)
			s.waitOut()
			s.wantAudit("cancel failed")
		},
		"a job that hangs every time is cancelled in the end": func(s *scene) {
			s.config.Action, s.config.MaxRequeues = wire.Requeue, 1
			s.waitOut()
			s.check(s.Settle(s.Context(), "poller", s.poll()[0].ID, wire.Outcome{State: wire.ActionDone}))
			s.record.Attempt, s.record.StartedAt = 1, time.Now().Truncate(time.Second)
			s.hang()
			s.waitOut()
			s.wantAudit("cancel ordered, requeue done")
		},
	} {
		t.Run(name, func(t *testing.T) { story(newScene(t, db)) })
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	for cause, config := range map[string]Config{
		"no action":     {After: time.Hour},
		"not cancel or": {Action: "kill", After: time.Hour},
		"needs after":   {Action: wire.Cancel},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error about %q", err, cause)
		}
	}
}

func TestOrderIsNotHandedOutOnceTheJobMoves(t *testing.T) {
	s := newScene(t, pgtest.New(t))
	s.waitOut()
	s.wantAudit("cancel ordered")
	s.judged = api.Verdict{Health: api.OK}
	if orders := s.poll(); len(orders) > 0 {
		t.Errorf("the orders are %+v", orders)
	}
}
