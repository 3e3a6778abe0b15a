package judge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/ingest"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/views"
)

// site is a database with ingest running, for simulated jobs to report to.
type site struct {
	testing.TB
	db     *pgxpool.Pool
	server *simulated.Server
}

func newSite(t testing.TB) *site {
	t.Helper()
	const token = "an-admin-token-for-tests"
	s := &site{TB: t, db: pgtest.New(t)}
	log := slog.New(slog.DiscardHandler)
	guard, err := auth.New(t.Context(), s.db, auth.Config{AdminToken: token}, log)
	s.check(err)
	in, router := ingest.New(s.db, guard, ingest.Config{}, log), chi.NewRouter()
	in.Mount(router)
	web := httptest.NewServer(router)
	t.Cleanup(web.Close)
	s.start(in.Run)
	s.server = simulated.NewServer(web.URL, token)
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// start runs a part until the test ends, or until stop is called.
func (s *site) start(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

func judgeOn(db *pgxpool.Pool) *Judge {
	log := slog.New(slog.DiscardHandler)
	return New(db, views.New(db, views.Thresholds{}, log), log)
}

func (s *site) judge() *Judge { return judgeOn(s.db) }

func (s *site) open(spec simulated.Spec) *simulated.Job {
	s.Helper()
	job, err := s.server.Open(s.Context(), spec)
	s.check(err)
	s.check(job.Beat(s.Context()))
	return job
}

func (s *site) count(query string, args ...any) (n int64) {
	s.Helper()
	s.check(s.db.QueryRow(s.Context(), query, args...).Scan(&n))
	return n
}

func (s *site) await(want int64, query string, args ...any) {
	s.Helper()
	for deadline := time.Now().Add(90 * time.Second); s.count(query, args...) != want; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("%s gives %d, not %d", query, s.count(query, args...), want)
		}
	}
}

const eventsOfType = `SELECT count(*) FROM events WHERE body->>'type' = $1`

func TestServersShareJobsAndTakeOverWithoutRepeating(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var jobs []*simulated.Job
	for range 10 {
		job := s.open(simulated.Spec{Ranks: 4, Trouble: simulated.Skipped, TroubleAfter: time.Hour})
		s.start(job.Run)
		jobs = append(jobs, job)
	}
	// Closing a judge's pool is its death: it cannot even give up its leases.
	pool, err := pgxpool.NewWithConfig(t.Context(), s.db.Config())
	s.check(err)
	t.Cleanup(pool.Close)
	doomed, survivor := judgeOn(pool), s.judge()
	s.start(doomed.Run)
	s.await(10, `SELECT count(*) FROM job_leases`)
	s.start(survivor.Run)
	s.await(2, `SELECT count(*) FROM (SELECT FROM job_leases GROUP BY judge HAVING count(*) >= 4) fair`)

	for i := 0; i < len(jobs); i += 2 {
		jobs[i].TroubleAfter(-time.Minute)
	}
	s.await(5, eventsOfType, "incident.opened")
	pool.Close()
	for i := 1; i < len(jobs); i += 2 {
		jobs[i].TroubleAfter(-time.Minute)
	}
	s.await(10, `SELECT count(*) FROM job_leases WHERE judge = $1`, survivor.id)
	s.await(10, `SELECT count(*) FROM jobs WHERE health = 'hung'`)
	for _, job := range jobs {
		job.TroubleAfter(time.Hour)
	}
	s.await(10, eventsOfType, "incident.resolved")
	if opened, changed := s.count(eventsOfType, "incident.opened"), s.count(eventsOfType, "incident.changed"); opened != 10 || changed != 0 {
		t.Errorf("ten hangs were announced %d times, and changed %d times", opened, changed)
	}
}

func TestJudgeThatHasLostItsLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(simulated.Spec{Ranks: 4, Interval: time.Minute, Trouble: simulated.Skipped, TroubleAfter: -time.Minute})
	slow := s.judge()
	s.check(slow.keepLeases(t.Context()))
	launches, err := slow.leasedLaunches(t.Context())
	s.check(err)
	s.check(slow.loadTrackers(t.Context(), launches))

	_, err = s.db.Exec(t.Context(), `UPDATE judges SET expires_at = now()`)
	s.check(err)
	s.check(s.judge().round(t.Context()))
	s.check(slow.judgeTogether(t.Context(), slow.newQueue(nil), launches))
	if n := s.count(eventsOfType, "incident.opened"); n != 1 || len(launches) != 1 {
		t.Errorf("the hang of %d launches was announced %d times", len(launches), n)
	}
}

func TestViewsOfAJobKilledWhileHung(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(simulated.Spec{Ranks: 8, RanksPerNode: 4, Greet: true, Trouble: simulated.Skipped, Culprit: 5, TroubleAfter: time.Hour})
	stop := s.start(job.Run)
	s.start(s.judge().Run)
	s.await(1, `SELECT count(*) FROM jobs WHERE health = 'ok'`)
	var healthyAt time.Time
	s.check(s.db.QueryRow(t.Context(), `SELECT now()`).Scan(&healthyAt))
	job.TroubleAfter(0)
	s.await(1, `SELECT count(*) FROM incidents WHERE proved_at IS NOT NULL`)
	stop()
	s.check(job.End(t.Context()))
	s.await(1, `SELECT count(*) FROM incidents WHERE resolution = 'ended'`)

	replica, launchID := s.judge(), s.count(`SELECT launch_id FROM jobs WHERE health = 'hung'`)
	last, err := replica.views.At(t.Context(), launchID, time.Time{})
	s.check(err)
	if v := last.Verdict; !v.Proved || v.Culprits.String() != "5" || len(v.Roles[0].LastOutput) == 0 || last.States[0] != api.Stuck {
		t.Errorf("its last moment is %+v, with the states %v", v, last.States)
	}
	before, err := replica.views.At(t.Context(), launchID, healthyAt)
	s.check(err)
	if before.Verdict.Health != api.OK || before.States[0] != api.Running {
		t.Errorf("before the hang it was %s, with the states %v", before.Verdict.Health, before.States)
	}
	if n := s.count(`SELECT count(*) FROM node_marks`); n != 0 {
		t.Errorf("%d nodes are marked for the program's own fault", n)
	}
	if _, err := replica.views.At(t.Context(), launchID+1, time.Time{}); !errors.Is(err, problem.ErrNotFound) {
		t.Errorf("a launch that does not exist gives %v", err)
	}
}

func TestPagesShareTheJudgesViewOfALargeLaunch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(simulated.Spec{Ranks: views.LargeLaunch, Interval: time.Minute, Trouble: simulated.Skipped, Culprit: 5, TroubleAfter: time.Hour})
	j, launchID := s.judge(), s.count(`SELECT id FROM launches`)
	look := func(j *Judge) views.View {
		view, err := j.views.At(t.Context(), launchID, time.Time{})
		s.check(err)
		return view
	}
	s.check(j.round(t.Context()))
	first := look(j)

	job.TroubleAfter(-time.Minute)
	s.check(job.Beat(t.Context()))
	j.busyAt = time.Time{} // on a slow machine the launch would rest
	s.check(j.round(t.Context()))
	select {
	case <-first.Superseded:
	default:
		t.Error("the first view was not superseded")
	}
	shared, own := look(j), look(s.judge())
	if first.Verdict.Health != api.OK || shared.Superseded == nil || own.Superseded != nil {
		t.Errorf("at first %s; shared by the judge: %v; by a replica: %v", first.Verdict.Health, shared.Superseded != nil, own.Superseded != nil)
	}
	if shared.Verdict.Culprits.String() != "5" || shared.Verdict.Summary != own.Verdict.Summary || !slices.Equal(shared.States, own.States) {
		t.Errorf("the judge shows %q, and a replica %q", shared.Verdict.Summary, own.Verdict.Summary)
	}
}

func TestSilentJobEndsAndIsReopenedIfHeardAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(simulated.Spec{Ranks: 4})
	// Time is made to pass by moving everything that has happened into the past.
	_, err := s.db.Exec(t.Context(), `
		UPDATE latest_frames SET at = now() - interval '1h';
		UPDATE launches SET started_at = now() - interval '1h';
		UPDATE jobs SET greeted_at = now() - interval '1h', created_at = now() - interval '1h'`)
	s.check(err)
	s.start(s.judge().Run)
	s.await(1, `
		WITH pulses AS (UPDATE ingest_pulses SET since = now() - interval '1h'),
		ends AS (UPDATE launches SET ended_at = now() - interval '1 min' WHERE ended_at IS NOT NULL)
		SELECT count(*) FROM jobs WHERE state = 'ended' AND health <> 'unknown'`)
	s.start(job.Run)
	s.await(1, `SELECT count(*) FROM jobs JOIN launches l ON l.job_id = jobs.id WHERE state = 'running' AND l.ended_at IS NULL`)
}

func TestHangThatIsHeardAgainKeepsItsIncident(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(simulated.Spec{Ranks: 4, Interval: time.Minute, Trouble: simulated.Skipped, TroubleAfter: -time.Minute})
	s.start(s.judge().Run)
	s.await(1, `SELECT count(*) FROM incidents WHERE proved_at IS NOT NULL`)
	s.await(1, `
		WITH pulses AS (UPDATE ingest_pulses SET since = now() - interval '1h'),
		frames AS (UPDATE latest_frames SET at = now() - interval '1h'),
		starts AS (UPDATE launches SET started_at = now() - interval '1h')
		SELECT count(*) FROM incidents WHERE resolution = 'ended'`)
	s.check(job.Beat(t.Context()))
	s.await(1, `SELECT count(*) FROM incidents WHERE resolved_at IS NULL AND proved_at IS NOT NULL`)
	if incidents, opened := s.count(`SELECT count(*) FROM incidents`), s.count(eventsOfType, "incident.opened"); incidents != 1 || opened != 1 {
		t.Errorf("one hang made %d incidents, and was announced %d times", incidents, opened)
	}
}

func TestFreshDoesNotRepeatWhatIsPublished(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(simulated.Spec{Ranks: 4, Interval: time.Minute, Trouble: simulated.Skipped, TroubleAfter: -time.Minute})
	j, launchID := s.judge(), s.count(`SELECT id FROM launches`)
	s.check(j.round(t.Context()))
	job.TroubleAfter(time.Hour)
	s.check(job.Beat(t.Context()))
	published, err := j.views.At(t.Context(), launchID, time.Time{})
	s.check(err)
	fresh, err := j.views.Fresh(t.Context(), launchID)
	s.check(err)
	if !published.Verdict.Proved || fresh.Verdict.Health != api.OK {
		t.Errorf("published: %s; fresh: %s", published.Verdict.Summary, fresh.Verdict.Summary)
	}
}

// declare opens a job that says it has the most ranks, and reports one.
func (s *site) declare(user string) {
	s.open(simulated.Spec{User: user, Ranks: 1, Declared: wire.MaxRanks, Interval: time.Minute})
}

func TestAUsersBacklogHoldsUpNobodyElseAndIsTakenInTurn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for range 4 {
		s.open(simulated.Spec{User: "many", Ranks: 4, Interval: time.Minute})
	}
	s.open(simulated.Spec{User: "one", Ranks: 4, Interval: time.Minute, Trouble: simulated.Skipped, TroubleAfter: -time.Minute})
	j := s.judge()
	j.budget = time.Nanosecond
	for round := range int64(4) {
		s.check(j.round(t.Context()))
		if ok, hung := s.count(`SELECT count(*) FROM jobs WHERE health = 'ok'`), s.count(`SELECT count(*) FROM jobs WHERE health = 'hung'`); ok != round+1 || hung != 1 {
			t.Fatalf("after %d rounds, %d jobs are ok and %d hung", round+1, ok, hung)
		}
	}

	for _, waiting := range j.trackers {
		waiting.judgedAt = waiting.judgedAt.Add(-time.Minute)
	}
	s.check(j.round(t.Context()))
	if unknown := s.count(`SELECT count(*) FROM jobs WHERE health = 'unknown'`); unknown != 3 || j.Lag() < time.Minute {
		t.Errorf("%d of the 3 jobs that were left out are unknown, and the lag is %s", unknown, j.Lag())
	}
}

func TestALaunchThatReportsFewOfItsRanksIsUnknown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.declare("ada")
	s.check(s.judge().round(t.Context()))
	if s.count(`SELECT count(*) FROM launches WHERE health = 'unknown' AND verdict->>'summary' = $1 AND verdict#>>'{groups,1,ranks}' = '0'`,
		"Only 1 of 2097152 ranks has reported, too few to judge the launch.") != 1 {
		t.Error("the launch has another verdict")
	}
}

// BenchmarkDeclared is a round over 40 jobs that each declare 2,097,152 ranks and report one.
func BenchmarkDeclared(b *testing.B) {
	s := newSite(b)
	for range 40 {
		s.declare("ada")
	}
	j := s.judge()
	for b.Loop() {
		s.check(j.round(b.Context()))
	}
}

// BenchmarkRound judges 100,000 simulated, healthy ranks from Postgres. Its CPU
// time is the server's alone.
func BenchmarkRound(b *testing.B) {
	for _, jobs := range []int{1, 2000} {
		b.Run(fmt.Sprintf("jobs=%d", jobs), func(b *testing.B) {
			s := newSite(b)
			var opening sync.WaitGroup
			for worker := range min(jobs, 50) {
				opening.Go(func() {
					for i := worker; i < jobs; i += 50 {
						s.open(simulated.Spec{Ranks: 100_000 / jobs, Interval: time.Minute})
					}
				})
			}
			opening.Wait()
			j := s.judge()
			j.budget = time.Minute
			s.check(j.round(b.Context()))
			before := cpuTime()
			for b.Loop() {
				j.leasedAt, j.renewedAt = time.Time{}, time.Time{}
				s.check(j.round(b.Context()))
			}
			b.ReportMetric((cpuTime()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
			if ok := s.count(`SELECT count(*) FROM jobs WHERE health = 'ok'`); ok != int64(jobs) {
				b.Fatalf("%d of %d jobs are ok", ok, jobs)
			}
		})
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
