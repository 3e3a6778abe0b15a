package read_test

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/retention"
)

func exec(t testing.TB, db *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	if _, err := db.Exec(t.Context(), sql, args...); err != nil {
		t.Fatal(err)
	}
}

func usage(t testing.TB, db *pgxpool.Pool, who auth.Principal, by, since, until string) api.Usage {
	t.Helper()
	period, err := read.ParsePeriod(since, until)
	if err != nil {
		t.Fatal(err)
	}
	u, err := read.New(db, nil).Usage(t.Context(), who, by, read.JobFilter{Period: period})
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// hours is a set of the first 48, which lie across the end of a month.
type hours uint64

func hour(n int) time.Time { return time.Date(2020, 1, 31, n, 0, 0, 0, time.UTC) }

// randomJob queues the rows of one whose parts overlap and disagree, and works out its costs hour by hour.
func randomJob(random *rand.Rand, id int, batch *pgx.Batch) (used, wasted float64) {
	span := func(most int) (hours, time.Time, time.Time) {
		from := random.IntN(24)
		to := from + random.IntN(most)
		return 1<<to - 1<<from, hour(from + 12), hour(to + 12)
	}
	cores := []int{0, 1, 4, 121}[random.IntN(4)]
	ran, from, to := span(24)
	batch.Queue(`INSERT INTO jobs (cluster, scheduler, owner, cores, state, started_at, ended_at) VALUES ('c', 'none', $1, $2, 'ended', $3, $4)`, fmt.Sprint(id), cores, from, to)
	for range random.IntN(3) {
		suspended, from, to := span(4)
		ran &^= suspended
		batch.Queue(`INSERT INTO suspensions VALUES ($1, $2, $3) ON CONFLICT (job_id, began_at) DO UPDATE SET ended_at = greatest(suspensions.ended_at, $3)`, id, from, to)
	}
	var live, held [48]float64
	for launch := range random.IntN(5) {
		size, heldIn := 1+random.IntN(200), hours(0)
		liveIn, from, to := span(24)
		batch.Queue(`INSERT INTO launches (job_id, key, size, started_at, ended_at) VALUES ($1, $2, $3, $4, $5)`, id, fmt.Sprint(launch), size, from, to)
		for range random.IntN(4) {
			in, from, to := span(12)
			heldIn |= in
			batch.Queue(`INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since, resolved_at)
				VALUES ($1, currval('launches_id_seq'), 'hung', 'deadlock', '{}', $2, $3)`, id, from, to)
		}
		if paused, from, to := span(4); paused != 0 {
			heldIn &^= paused
			batch.Queue(`INSERT INTO health_changes (launch_id, at, health, kind, culprits, summary, paused)
				SELECT currval('launches_id_seq'), at, 'unknown', 'none', '', '', at = $1 FROM unnest(ARRAY[$1, $2]::timestamptz[]) at`, from, to)
		}
		for h := range live {
			live[h] += float64(size) * float64((liveIn|heldIn)>>h&1)
			held[h] += float64(size) * float64(heldIn>>h&1)
		}
	}
	for h := range live {
		if allocated := float64(cores); ran>>h&1 == 1 {
			if cores == 0 {
				allocated = live[h]
			}
			used, wasted = used+allocated, wasted+allocated*held[h]/max(live[h], 1)
		}
	}
	return used, wasted
}

func TestNoJobsWasteExceedsItsAllocation(t *testing.T) {
	const count = 500
	db, random := pgtest.New(t), rand.New(rand.NewPCG(20, 1))
	var batch pgx.Batch
	want := map[string][2]float64{}
	for id := 1; id <= count; id++ {
		used, wasted := randomJob(random, id, &batch)
		want[fmt.Sprint(id)] = [2]float64{used, wasted}
	}
	if err := db.SendBatch(t.Context(), &batch).Close(); err != nil {
		t.Fatal(err)
	}
	listed, _, err := read.New(db, nil).Jobs(t.Context(), admin, read.JobFilter{}, read.Page{Limit: count})
	if err != nil || len(listed) != count {
		t.Fatal(len(listed), err)
	}
	for _, job := range listed {
		if costs := want[job.User]; job.WastedCoreHours > costs[0]+1e-6 || math.Abs(job.WastedCoreHours-costs[1]) > 1e-6 {
			t.Errorf("job %d has wasted %f; want %f of %f", job.ID, job.WastedCoreHours, costs[1], costs[0])
		}
	}
	for range 2 { // before it is stored, and after
		got := map[string][2]float64{}
		for _, row := range usage(t, db, admin, "user", "", "").Rows {
			got[row.Key] = [2]float64{row.CoreHours, row.WastedCoreHours}
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-6)); diff != "" {
			t.Error(diff)
		}
		if _, err := jobs.StoreUsage(t.Context(), db); err != nil {
			t.Fatal(err)
		}
	}
}

func TestUsageIsSplitByTimeAndOutlivesItsJobs(t *testing.T) {
	db := pgtest.New(t)
	// Ann's job has three launches that all hang for its last hour, when the policy ends it.
	exec(t, db, `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, owner, account, cores, time_limit, state, started_at, ended_at) VALUES
			('c', 'slurm', '1', 'ann', 'physics', 121, '10 h', 'cancelled', '2020-01-31 22:00Z', '2020-02-01 02:00Z'),
			('c', 'slurm', '2', 'bob', 'biology', 10, '10 h', 'failed', '2020-02-10 00:00Z', '2020-02-10 01:00Z'),
			('c', 'slurm', '3', 'bob', 'biology', 10, '10 h', 'cancelled', NULL, '2020-02-10 01:00Z');
		INSERT INTO launches (job_id, key, size, command, health, started_at, ended_at)
			SELECT 1, n, 40, '/opt/bin/wrf.exe -v', 'hung', '2020-01-31 22:00Z', '2020-02-01 02:00Z' FROM generate_series(1, 3) n;
		INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since, opened_at, resolved_at, resolution)
			SELECT 1, id, 'hung', 'deadlock', '{}', '2020-02-01 01:00Z', '2020-02-01 01:01Z', ended_at, 'ended' FROM launches;
		INSERT INTO launches (job_id, key, size, program_name, health, started_at, ended_at) VALUES (2, '', 10, 'fold.py', 'crashed', '2020-02-10 00:00Z', '2020-02-10 01:00Z');
		INSERT INTO actions (job_id, cluster, scheduler, scheduler_id, attempt, owner, started_at, action, dry_run, state, evidence, due_at, settled_at)
			VALUES (1, 'c', 'slurm', '1', 0, 'ann', now(), 'cancel', false, 'done', '{}', now(), now())`)
	lead := auth.Principal{Role: auth.RoleUser, User: "eve", Accounts: []string{"biology"}}
	check := func() {
		t.Helper()
		for _, c := range []struct {
			who                    auth.Principal
			by, since, until, want string
		}{
			{admin, "user", "", "", "[{ann 1 484 121 726 1 0} {bob 1 10 0 0 0 1}] 2"},
			{admin, "program", "", "", "[{wrf.exe 1 484 121 726 1 0} {fold.py 1 10 0 0 0 1}] 2"},
			{admin, "month", "", "", "[{2020-01 1 242 0 0 0 0} {2020-02 2 252 121 726 1 1}] 2"},
			{admin, "month", "2020-02", "", "[{2020-02 2 252 121 726 1 1}] 2"},
			{admin, "account", "", "2020-02", "[{physics 1 242 0 0 0 0}] 1"},
			{admin, "account", "2020-02-01T01:30:00Z", "2020-02-10", "[{physics 1 60.5 60.5 726 1 0}] 1"},
			{ann, "partition", "", "", "[{ 1 484 121 726 1 0}] 1"},
			{lead, "user", "", "", "[{bob 1 10 0 0 0 1}] 1"},
			{auth.Principal{}, "user", "", "", "[] 0"},
		} {
			if u := usage(t, db, c.who, c.by, c.since, c.until); fmt.Sprint(u.Rows, u.Total.Jobs) != c.want {
				t.Errorf("%+v gives %v", c, u)
			}
		}
	}
	sweep := func(keep time.Duration) {
		if err := retention.New(db, retention.Config{Jobs: keep}, slog.New(slog.DiscardHandler)).Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	check()
	exec(t, db, `UPDATE jobs SET cores = 1 WHERE id = 2`)
	sweep(100 * 365 * 24 * time.Hour)
	exec(t, db, `UPDATE jobs SET cores = 10 WHERE id = 2`) // late news
	check()
	if found, _, err := read.New(db, nil).Jobs(t.Context(), admin, read.JobFilter{Program: "wrf.exe"}, read.Page{}); err != nil || len(found) != 1 {
		t.Errorf("the program's jobs are %v, %v", found, err)
	}
	sweep(time.Hour)
	if left, _, err := read.New(db, nil).Jobs(t.Context(), admin, read.JobFilter{}, read.Page{}); err != nil || len(left) != 0 {
		t.Fatalf("retention has left %v, %v", left, err)
	}
	check()
}

// BenchmarkUsage has a year of 1,000,000 simulated jobs, and 5,000 that run.
func BenchmarkUsage(b *testing.B) {
	db := pgtest.New(b)
	exec(b, db, `
		INSERT INTO usage SELECT n, at, at + '1 h', at, at + '1 h', 128, (n % 50 = 0)::int * 128, 0, true, n % 50 = 0, n % 30 = 0, to_char(at, 'YYYY-MM'),
			'big', 'user' || n % 997, 'account' || n % 199, 'partition' || n % 7, 'program' || n % 4999
		FROM generate_series(1, 1000000) n, LATERAL (SELECT now() - interval '366 d' + n * interval '31.5 s' AS at) t;
		INSERT INTO jobs (cluster, scheduler, scheduler_id, owner, cores, started_at) SELECT 'big', 'slurm', n, 'user' || n % 997, 128, now() - interval '1 h' FROM generate_series(1, 5000) n;
		INSERT INTO launches (job_id, key, size, command) SELECT id, '1', 128, './app' FROM jobs;
		ANALYZE`)
	for _, by := range api.UsageKeys() {
		b.Run(by, func(b *testing.B) {
			for b.Loop() {
				usage(b, db, admin, by, "365d", "")
			}
		})
	}
}
