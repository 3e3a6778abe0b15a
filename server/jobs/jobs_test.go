package jobs_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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
	"github.com/rankwatch/rankwatch/server/read"
)

// site is a cluster of its own on a shared database, where alice's job 7
// started a minute ago.
type site struct {
	*testing.T
	db     *pgxpool.Pool
	claim  wire.Job
	record wire.Record
}

func newSite(t *testing.T, db *pgxpool.Pool) site {
	return site{
		T: t, db: db,
		claim: wire.Job{Cluster: t.Name(), Scheduler: slurm.Name, SchedulerID: "7", Name: "claimed"},
		record: wire.Record{
			Cluster: t.Name(), Scheduler: slurm.Name, SchedulerID: "7", User: "alice", Name: "solver", Account: "physics",
			State: wire.Running, Nodes: []string{"n1", "n2.example.org"}, TimeLimitS: 600, StartedAt: ago(time.Minute),
		},
	}
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d).Truncate(time.Second) }

func (s site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) hello(owner string) int64 {
	s.Helper()
	id, err := jobs.Open(s.Context(), s.db, owner, s.claim)
	s.check(err)
	return id
}

func (s site) announce(state wire.JobState) int64 {
	s.Helper()
	s.record.State = state
	id, err := jobs.Announce(s.Context(), s.db, s.record)
	s.check(err)
	return id
}

func (s site) list(records ...wire.Record) []string {
	s.Helper()
	refused, err := jobs.Reconcile(s.Context(), s.db, wire.Listing{Cluster: s.record.Cluster, Scheduler: slurm.Name, Jobs: records})
	s.check(err)
	return refused
}

func (s site) exec(sql string, args ...any) {
	s.Helper()
	_, err := s.db.Exec(s.Context(), sql, args...)
	s.check(err)
}

func (s site) job(id int64) api.Job {
	s.Helper()
	job, err := read.New(s.db, nil).Job(s.Context(), auth.Principal{Role: auth.RoleAdmin}, id)
	s.check(err)
	return job
}

// want compares the cluster's jobs, oldest first, with lines such as
// "alice running watched confirmed".
func (s site) want(lines ...string) {
	s.Helper()
	var got []string
	s.check(s.db.QueryRow(s.Context(), `
		SELECT array_agg(concat_ws(' ', owner, state, CASE WHEN watched THEN 'watched' END,
		                           CASE WHEN confirmed_at IS NOT NULL THEN 'confirmed' END) ORDER BY id)
		FROM jobs WHERE cluster = $1`, s.record.Cluster).Scan(&got))
	if !slices.Equal(got, lines) {
		s.Fatalf("the jobs are %q, want %q", got, lines)
	}
}

func (s site) wantEvents(id int64, want ...events.Type) {
	s.Helper()
	all, err := events.After(s.Context(), s.db, 0, 10_000)
	s.check(err)
	var got []events.Type
	for _, e := range all {
		if e.Job.ID == id {
			got = append(got, e.Type)
		}
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the events are %q, want %q", got, want)
	}
}

func permutations(items []string) [][]string {
	if len(items) == 0 {
		return [][]string{nil}
	}
	var all [][]string
	for i, first := range items {
		for _, rest := range permutations(slices.Concat(items[:i], items[i+1:])) {
			all = append(all, append([]string{first}, rest...))
		}
	}
	return all
}

func TestReportsMergeInAnyOrderAndMayRepeat(t *testing.T) {
	db := pgtest.New(t)
	for _, dated := range []bool{true, false} {
		for _, order := range permutations([]string{"hello", "running", "failed"}) {
			t.Run(fmt.Sprint(order, dated), func(t *testing.T) {
				s := newSite(t, db)
				s.claim.Age, s.record.ExitCode = 30*time.Second, new(3)
				if !dated {
					s.record.StartedAt = time.Time{}
				}
				var id int64
				for _, report := range slices.Concat(order, order) {
					if report == "hello" {
						id = s.hello("alice")
					} else {
						id = s.announce(wire.JobState(report))
					}
				}
				s.want("alice failed watched confirmed")
				if job := s.job(id); job.Name != "solver" || *job.ExitCode != 3 || job.Nodes[1] != "n2" || job.TimeLimitS != 600 {
					t.Errorf("the job is %+v", job)
				}
				if dated {
					s.wantEvents(id, events.JobStarted, events.JobEnded)
				}
			})
		}
	}
}

func TestRuns(t *testing.T) {
	db := pgtest.New(t)
	for name, story := range map[string]func(site){
		"many nodes and the scheduler at once": func(s site) {
			var group sync.WaitGroup
			for range 8 {
				group.Go(func() { s.hello("alice") })
				group.Go(func() { s.announce(wire.Running) })
			}
			group.Wait()
			s.want("alice running watched confirmed")
			s.wantEvents(s.hello("alice"), events.JobStarted)
		},
		"a pending job starts with its first hello": func(s site) {
			id := s.announce(wire.Pending)
			s.want("alice pending")
			s.wantEvents(id)
			s.hello("alice")
			s.announce(wire.Pending)
			s.want("alice running watched")
		},
		"a claim on another user's id touches nothing": func(s site) {
			s.announce(wire.Running)
			s.claim.Attempt, s.claim.User = 5, "alice"
			s.hello("mallory")
			s.announce(wire.Running)
			s.want("alice running confirmed", "mallory running watched")
		},
		"a claim older than the scheduler's run stays apart": func(s site) {
			s.announce(wire.Running)
			s.claim.Age = time.Hour
			s.hello("alice")
			s.hello("alice")
			s.announce(wire.Running)
			s.want("alice running confirmed", "alice running watched")
		},
		"a stale claim is not confirmed by a wrapped id": func(s site) {
			s.claim.Age = 48 * time.Hour
			s.hello("alice")
			s.announce(wire.Running)
			s.want("alice ended watched", "alice running confirmed")
		},
		"a wrapped id after a final state": func(s site) {
			s.record.StartedAt, s.record.EndedAt = ago(2*time.Hour), ago(time.Hour)
			s.announce(wire.Completed)
			s.hello("alice")
			s.announce(wire.Completed)
			s.want("alice completed confirmed", "alice running watched")
		},
		"a wrapped id passes to another user": func(s site) {
			s.announce(wire.Running)
			s.record.User, s.record.StartedAt = "bob", ago(0)
			s.announce(wire.Running)
			s.want("alice ended confirmed", "bob running confirmed")
		},
		"late news of an earlier holder of the id": func(s site) {
			s.announce(wire.Running)
			s.record.StartedAt = ago(48 * time.Hour)
			s.announce(wire.Running)
			s.announce(wire.Completed)
			s.want("alice running confirmed", "alice completed confirmed")
		},
		"a requeue ends the earlier attempt": func(s site) {
			s.hello("alice")
			s.claim.Attempt = 1
			s.hello("alice")
			s.announce(wire.Running) // attempt 0, held up
			s.want("alice ended watched confirmed", "alice running watched")
		},
		"two clusters and two tasks of an array": func(s site) {
			first := s.hello("alice")
			s.claim.SchedulerID = "7_1"
			s.hello("alice")
			s.claim.Cluster, s.claim.SchedulerID = "elsewhere", "7"
			if s.hello("alice") == first {
				s.Error("two clusters share a job")
			}
			s.want("alice running watched", "alice running watched")
		},
		"an inferred end gives way to the next launch and to the scheduler": func(s site) {
			id := s.hello("alice")
			s.check(jobs.End(s.Context(), s.db, id, wire.Completed, new(0))) // only one `run` has finished
			s.want("alice running watched")
			s.check(jobs.End(s.Context(), s.db, id, wire.Ended, nil))
			s.want("alice ended watched")
			s.hello("alice")
			s.want("alice running watched")
			s.check(jobs.End(s.Context(), s.db, id, wire.Ended, nil))
			s.check(jobs.Reopen(s.Context(), s.db, id))
			s.want("alice running watched")
			s.check(jobs.End(s.Context(), s.db, id, wire.Ended, nil))
			s.announce(wire.Running)
			s.want("alice running watched confirmed")
		},
		"a job with no scheduler ends for good": func(s site) {
			s.claim.Scheduler, s.claim.SchedulerID, s.claim.Key = wire.NoScheduler, "", "k"
			id := s.hello("alice")
			s.check(jobs.End(s.Context(), s.db, id, wire.Failed, new(2)))
			s.check(jobs.End(s.Context(), s.db, id, wire.Ended, nil))
			s.check(jobs.Reopen(s.Context(), s.db, id))
			s.hello("alice")
			s.want("alice failed watched")
			s.wantEvents(id, events.JobStarted, events.JobEnded)
		},
		"suspension outlasts a hello, and its end is timed": func(s site) {
			id := s.announce(wire.Suspended)
			s.hello("alice")
			s.want("alice suspended watched confirmed")
			s.list(s.record)
			var timed bool
			s.check(s.db.QueryRow(s.Context(), `SELECT resumed_at IS NOT NULL FROM jobs WHERE id = $1`, id).Scan(&timed))
			if !timed {
				s.Error("resumed_at is not set")
			}
		},
		"a chosen name stays, and any name is stored": func(s site) {
			s.claim.Name, s.claim.Named = "mine\x00\xff"+strings.Repeat("é", 500), true
			id := s.hello("alice")
			s.announce(wire.Running)
			if name := s.job(id).Name; !strings.HasPrefix(name, "mine\uFFFDé") {
				s.Errorf("the name is %q", name)
			}
		},
		"a listing ends what the scheduler knew, but no claim": func(s site) {
			s.hello("bob")
			s.list(s.record)
			s.list()
			s.want("bob running watched", "alice running confirmed") // it may be newer than the listing
			s.exec(`UPDATE jobs SET created_at = $1::timestamptz, confirmed_at = CASE owner WHEN 'alice' THEN $1 END WHERE cluster = $2`,
				ago(time.Hour), s.record.Cluster)
			s.list()
			s.want("bob running watched", "alice ended confirmed")
			s.list(s.record)
			s.want("bob running watched", "alice running confirmed")
		},
		"a listing corrects a start that was announced late": func(s site) {
			listed := s.record
			s.record.StartedAt = time.Time{}
			s.announce(wire.Running)
			s.list(listed)
			s.want("alice running confirmed")
		},
		"a listing writes only changes, and gets past a bad record": func(s site) {
			version := func() (xmin string) {
				s.check(s.db.QueryRow(s.Context(), `SELECT xmin::text FROM jobs WHERE cluster = $1`, s.record.Cluster).Scan(&xmin))
				return xmin
			}
			refused := s.list(wire.Record{SchedulerID: "6", State: wire.Running}, s.record)
			if len(refused) != 1 || !strings.Contains(refused[0], "user is empty") {
				s.Errorf("refused %q", refused)
			}
			before := version()
			if s.list(s.record); version() != before {
				s.Error("an unchanged job was written again")
			}
		},
	} {
		t.Run(name, func(t *testing.T) { story(newSite(t, db)) })
	}
}

func TestBadReportsNameTheCause(t *testing.T) {
	for cause, spoil := range map[string]func(*wire.Record){
		"scheduler":             func(r *wire.Record) { r.Scheduler = "pbs" },
		"state":                 func(r *wire.Record) { r.State = "asleep" },
		"cluster is empty":      func(r *wire.Record) { r.Cluster = "" },
		"not printable":         func(r *wire.Record) { r.SchedulerID = "7\x00" },
		"attempt is -1":         func(r *wire.Record) { r.Attempt = -1 },
		"cores":                 func(r *wire.Record) { r.Cores = 1 << 40 },
		"ended_at is before":    func(r *wire.Record) { r.EndedAt = ago(time.Hour) },
		"is not an exit status": func(r *wire.Record) { r.ExitCode = new(1 << 40) },
	} {
		record := newSite(t, nil).record
		spoil(&record)
		if _, err := jobs.Announce(t.Context(), nil, record); !errors.Is(err, jobs.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error about %q", err, cause)
		}
	}
	if _, err := jobs.Open(t.Context(), nil, "alice", wire.Job{Scheduler: wire.NoScheduler}); !errors.Is(err, jobs.ErrInvalid) {
		t.Errorf("a job with no key: %v", err)
	}
}

func TestAJobThatCouldNotBeStartedStaysOneJob(t *testing.T) {
	s := newSite(t, pgtest.New(t))
	first := s.announce(wire.Running)
	s.record.InError = true
	job, err := read.New(s.db, nil).Job(t.Context(), auth.Principal{Role: auth.RoleAdmin}, s.announce(wire.Pending))
	if s.check(err); job.ID != first || job.State != wire.Pending || job.StartedAt != nil {
		t.Errorf("job %d became %+v", first, job)
	}

	s.record.InError = false
	if started, greeted := s.announce(wire.Running), s.hello("alice"); started != first || greeted != first {
		t.Errorf("once its error was cleared, job %d ran as %d and %d", first, started, greeted)
	}
	if s.record.InError = true; s.announce(wire.Pending) == first {
		t.Error("a run that a collector saw was taken back")
	}
}
