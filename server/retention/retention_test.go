package retention

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

type site struct {
	t  *testing.T
	db *pgxpool.Pool
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// job stores a job with an incident, output, and three frames of that age, of
// which the first is a thinned one. It ended then, unless the age is 0.
func (s site) job(name string, age time.Duration, frameBytes, outputBytes int) {
	ctx, at := s.t.Context(), time.Now().Add(-age).Truncate(time.Minute)
	ended := &at
	if age == 0 {
		at, ended = at.Add(time.Hour), nil // so that its partition stays current while the test runs
	}
	var jobID, launchID, nodeID int64
	s.check(s.db.QueryRow(ctx, `
		WITH j AS (INSERT INTO jobs (cluster, scheduler, run_key, owner, name, ended_at) VALUES ('c', 'none', $1, 'ada', $1, $2) RETURNING id),
		     l AS (INSERT INTO launches (job_id, key, ended_at) SELECT id, 'k', $2 FROM j RETURNING id, job_id),
		     r AS (INSERT INTO ranks (launch_id, rank, node, pid) SELECT id, 0, 'n1', 1 FROM l),
		     i AS (INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since) SELECT job_id, id, 'hung', 'deadlock', '{}', now() FROM l),
		     n AS (INSERT INTO launch_nodes (launch_id, node, source) SELECT id, $1, 'probe' FROM l RETURNING id)
		SELECT job_id, l.id, n.id FROM l, n`, name, ended).Scan(&jobID, &launchID, &nodeID))
	var stored []frames.Frame
	for seq, size := range []int{1, 1, frameBytes} {
		packed := &wire.PackedFrame{Frame: wire.Frame{Seq: uint64(seq + 1)}, Beats: make([]byte, size)}
		_, _ = rand.Read(packed.Beats)
		stored = append(stored, frames.Frame{NodeID: nodeID, SampledAt: at.Add(time.Duration(seq) * time.Second), PackedFrame: packed})
	}
	s.check(frames.NewWriter(s.db).Store(ctx, stored))
	chunk := &wire.Chunk{Stream: wire.Stdout, Data: make([]byte, outputBytes)}
	s.check(output.NewWriter(s.db).Append(ctx, []output.Chunk{{JobID: jobID, LaunchID: launchID, WrittenAt: at, Chunk: chunk}}))
}

func (s site) sweep(config Config) {
	s.check(New(s.db, config, slog.New(slog.DiscardHandler)).Sweep(s.t.Context()))
}

// wantIn checks which jobs have rows in a table, which joins to node n or launch l.
func (s site) wantIn(table, join, want string) {
	s.t.Helper()
	var got string
	s.check(s.db.QueryRow(s.t.Context(), `
		SELECT coalesce(string_agg(n.node, ' ' ORDER BY n.id), '') FROM launch_nodes n JOIN launches l ON l.id = n.launch_id
		WHERE EXISTS (SELECT FROM `+table+` WHERE `+join+`)`).Scan(&got))
	if got != want {
		s.t.Errorf("%s holds %q, want %q", table, got, want)
	}
}

const byNode, byLaunch = "node_id = n.id", "launch_id = l.id"

func TestIncidentsOutliveOutputWhichOutlivesHeartbeats(t *testing.T) {
	s := site{t, pgtest.New(t)}
	s.job("ancient", 400*day, 1, 1)
	s.job("quarter", 90*day, 1, 1)
	s.job("weeks", 20*day, 1, 1)
	s.job("days", 2*day, 1, 1)
	s.job("hour", time.Hour, 1, 1)
	s.job("live", 0, 1, 1)
	s.sweep(Config{})
	s.wantIn("frames_full", byNode, "hour live")
	s.wantIn("frames_thinned", byNode, "days hour live")
	s.wantIn("latest_frames", byNode, "days hour live")
	s.wantIn("ranks", byLaunch, "days hour live")
	s.wantIn("output", byLaunch, "weeks days hour live")
	s.wantIn("incidents", byLaunch, "quarter weeks days hour live")
	var orphans int
	s.check(s.db.QueryRow(t.Context(), `SELECT count(*) FROM output WHERE job_id NOT IN (SELECT id FROM jobs)`).Scan(&orphans))
	if orphans > 0 {
		t.Errorf("%d rows of output have outlived their job", orphans)
	}
}

func TestTheLargestHoldingGivesWayOldestFirst(t *testing.T) {
	const mb = 1 << 20
	s := site{t, pgtest.New(t)}
	s.job("first", 3*time.Hour, mb, 4*mb)
	s.job("second", 2*time.Hour, mb, 4*mb)
	s.job("live", 0, mb, mb)
	s.sweep(Config{MaxSize: 10 * mb})
	s.wantIn("output", byLaunch, "second live")
	s.wantIn("frames_full", byNode, "first second live")

	s.sweep(Config{MaxSize: 1})
	s.wantIn("output", byLaunch, "live")
	s.wantIn("frames_full", byNode, "live")
	s.wantIn("incidents", byLaunch, "first second live")
}

func TestContradictoryTimesAreRefused(t *testing.T) {
	for cause, config := range map[string]Config{
		"at least 1m":            {Output: -time.Hour},
		"longer than heartbeats": {EveryHeartbeat: 2 * day, Heartbeats: day},
		"longer than their jobs": {Output: 2 * day, Jobs: day},
		"max_size":               {MaxSize: 20},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: got %v, want an error naming %q", config, err, cause)
		}
	}
	if err := (Config{Jobs: time.Hour}).Validate(); err != nil {
		t.Errorf("the defaults do not follow a short time for jobs: %v", err)
	}
}

func (s site) own(owner string, jobs ...string) {
	_, err := s.db.Exec(s.t.Context(), `UPDATE jobs SET owner = $1 WHERE name = ANY($2)`, owner, jobs)
	s.check(err)
}

func TestOutputIsEvictedFromThoseOverTheirShare(t *testing.T) {
	const mb = 1 << 20
	s := site{t, pgtest.New(t)}
	s.job("modest", 5*time.Hour, 1, mb)
	s.job("flood", 2*time.Hour, 1, 6*mb)
	s.job("again", time.Hour, 1, 6*mb)
	s.own("bob", "flood", "again")
	s.sweep(Config{MaxSize: 10 * mb})
	s.wantIn("output", byLaunch, "modest again")

	// Jobs that still run are cut, before another user loses any.
	s.job("live", 0, 1, 12*mb)
	s.own("bob", "live")
	s.sweep(Config{MaxSize: 10 * mb})
	s.wantIn("output", byLaunch, "modest live")
	var total, first, last int64
	s.check(s.db.QueryRow(t.Context(), `
		SELECT (SELECT sum(bytes) FROM output_usage), min(start), max(start + length(data)) FROM output WHERE job_id = 4`).Scan(&total, &first, &last))
	if total > 10*mb || first != 0 || last != 12*mb {
		t.Errorf("%d bytes are left, and the live job's go from %d to %d", total, first, last)
	}

	// It is not said to be for its age, even once it is old.
	s.sweep(Config{Output: time.Minute})
	for job, want := range map[int64]string{1: "its age", 2: "short of room"} {
		if why, err := output.Removed(t.Context(), s.db, job); !strings.Contains(why, want) {
			t.Errorf("of job %d it is said: %q, %v", job, why, err)
		}
	}
}
