package frames

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

// timeline is a launch with nodes 1 and 2, which hold ranks 1 and 2. Its second
// 60 is the border between two partitions.
type timeline struct {
	t      *testing.T
	db     *pgxpool.Pool
	writer *Writer
	start  time.Time
}

const launchID = 1

func newTimeline(t *testing.T) *timeline {
	db := pgtest.New(t)
	l := &timeline{t, db, NewWriter(db), time.Now().Truncate(time.Hour).Add(-time.Hour - time.Minute)}
	l.exec(`
		INSERT INTO jobs (cluster, scheduler, owner) VALUES ('c', 'none', 'ada');
		INSERT INTO launches (job_id, key) VALUES (1, 'k');
		INSERT INTO launch_nodes (launch_id, node, source) VALUES (1, 'n1', 'probe'), (1, 'n2', 'probe');
		INSERT INTO ranks VALUES (1, 1, 'n1', 10), (1, 2, 'n2', 20)`)
	return l
}

func (l *timeline) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *timeline) exec(sql string) {
	_, err := l.db.Exec(l.t.Context(), sql)
	l.check(err)
}

func (l *timeline) want(what string, got, want any) {
	l.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		l.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (l *timeline) at(second int) time.Time { return l.start.Add(time.Duration(second) * time.Second) }

// beat stores a frame for each second, whose rank has that second as its position.
func (l *timeline) beat(node int64, from, to int) {
	var frames []Frame
	for second := from; second <= to; second++ {
		rank := wire.Rank{Rank: int32(node), Activity: wire.Activity{Position: uint64(second)}, Detail: &wire.Detail{}}
		frame := wire.Frame{Launch: "k", Seq: uint64(second + 1), Interval: time.Second, Ranks: []wire.Rank{rank}}
		encoded, err := wire.EncodeBatch(&wire.Batch{Node: "n", Frames: []wire.Frame{frame}})
		l.check(err)
		batch, err := new(wire.Checker).Check(encoded)
		l.check(err)
		frames = append(frames, Frame{NodeID: node, SampledAt: l.at(second), PackedFrame: &batch.Packed[0]})
	}
	l.check(l.writer.Store(l.t.Context(), frames))
}

func describe(nodes []diagnose.Node) (text string) {
	for _, n := range nodes {
		text += fmt.Sprintf("[%s #%d every %s]", n.Name, n.Frame.Ranks[0].Position, n.Frame.Interval)
	}
	return text
}

func (l *timeline) replay(second int) string {
	nodes, err := At(l.t.Context(), l.db, launchID, l.at(second))
	l.check(err)
	return describe(nodes)
}

func TestReplayFindsEachNodesLastFrame(t *testing.T) {
	l := newTimeline(t)
	l.beat(1, 0, 400)
	l.beat(2, 10, 70) // then it is cut off, and its backlog is lost
	l.beat(2, 390, 400)
	l.want("before the start", l.replay(-1), "")
	l.want("before n2 reported", l.replay(5), "[n1 #5 every 1s]")
	l.want("at a border", l.replay(60), "[n1 #60 every 1s][n2 #60 every 1s]")
	l.want("soon after the cut", l.replay(80), "[n1 #80 every 1s][n2 #70 every 1s]")
	l.want("long after it", l.replay(300), "[n1 #300 every 1s][n2 #70 every 1s]")
	l.want("after the end", l.replay(9000), "[n1 #400 every 1s][n2 #400 every 1s]")

	var steps []string
	l.check(History(t.Context(), l.db, launchID, Steps(l.at(0), l.at(50), 25*time.Second), func(at time.Time, nodes []diagnose.Node) error {
		steps = append(steps, at.Sub(l.start).String()+describe(nodes))
		return nil
	}, "n2"))
	l.want("one node's history", steps, []string{"25s[n2 #25 every 1s]", "50s[n2 #50 every 1s]"})

	samples, err := RankHistory(t.Context(), l.db, launchID, 2, l.at(0), l.at(400), 50*time.Second)
	l.check(err)
	var positions []uint64
	for _, s := range samples {
		positions = append(positions, s.Position)
	}
	l.want("a rank's samples", positions, []uint64{50, 70, 400})
}

func TestThinningLeavesAFrameForEachIntervalAndSaysSo(t *testing.T) {
	l := newTimeline(t)
	l.beat(1, 0, 100)
	partitions, err := Partitions(t.Context(), l.db, Full)
	l.check(err)
	l.want("partitions", len(partitions), 2)
	l.check(partitions[0].Drop(t.Context(), l.db))
	l.want("thinned", l.replay(45), "[n1 #30 every 31s]")
	l.want("not yet thinned", l.replay(90), "[n1 #90 every 1s]")

	l.beat(1, 0, 100)
	l.want("a resend brings nothing back", l.replay(45), "[n1 #30 every 31s]")
}

func TestHeardSinceIsTheLastTroubleOfAnyServer(t *testing.T) {
	l := newTimeline(t)
	// In a transaction the database's clock stands still.
	tx, err := l.db.Begin(t.Context())
	l.check(err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	var now time.Time
	l.check(tx.QueryRow(t.Context(), `SELECT now()`).Scan(&now))
	for _, c := range []struct {
		what, pulses string // each a server, how long ago its calm began, and its last pulse
		keptUp       bool
		want         time.Duration
	}{
		{"all is well", `('us', '1h', '0.5s')`, true, time.Hour},
		{"we fell behind", `('us', '1h', '0.5s')`, false, 0},
		{"we were without the database", `('us', '1h', '60s')`, true, 0},
		{"another started", `('us', '1h', '0.5s'), ('other', '20s', '0s')`, true, 20 * time.Second},
		{"another died", `('us', '1h', '0.5s'), ('other', '1h', '30s')`, true, 30*time.Second - pulseMissed},
	} {
		_, err := tx.Exec(t.Context(), `DELETE FROM ingest_pulses;
			INSERT INTO ingest_pulses SELECT s, now() - a::interval, now() - b::interval FROM (VALUES `+c.pulses+`) v (s, a, b)`)
		l.check(err)
		_, err = Pulse(t.Context(), tx, "us", c.keptUp)
		l.check(err)
		_, since, err := Clock(t.Context(), tx)
		l.check(err)
		l.want(c.what, now.Sub(since), c.want)
	}
	_, err = tx.Exec(t.Context(), `UPDATE ingest_pulses SET beat_at = now() - interval '1 minute'`)
	l.check(err)
	_, since, err := Clock(t.Context(), tx)
	l.check(err)
	l.want("no server is up", now.Sub(since), time.Duration(0))
}

func TestALaunchWithTooMuchDetailLosesSomeAndCostsNoOtherLaunchAny(t *testing.T) {
	l := newTimeline(t)
	l.exec(`
		INSERT INTO launch_nodes (launch_id, node, source) SELECT 1, 'n' || n, 'probe' FROM generate_series(3, 30) n;
		INSERT INTO launches (job_id, key) VALUES (1, 'silent'), (1, 'modest');
		INSERT INTO launch_nodes (launch_id, node, source) VALUES (3, 'n1', 'probe')`)
	rank := wire.Rank{Detail: &wire.Detail{Full: true, Threads: make([]wire.Thread, wire.MaxList)}}
	encoded, err := wire.EncodeBatch(&wire.Batch{Node: "n", Frames: []wire.Frame{{Launch: "k", Seq: 1, Interval: time.Second, Ranks: []wire.Rank{rank}}}})
	l.check(err)
	batch, err := new(wire.Checker).Check(encoded)
	l.check(err)
	for node := range int64(30) {
		l.check(l.writer.Store(t.Context(), []Frame{{NodeID: node + 1, SampledAt: l.at(0), PackedFrame: &batch.Packed[0]}}))
	}
	l.beat(31, 0, 0)

	var got []string
	l.check(EachLatest(t.Context(), l.db, []int64{1, 2, 3}, func(int) bool { return true }, func(_ int, nodes []diagnose.Node) {
		got = append(got, fmt.Sprint(len(nodes), len(nodes) > 0 && nodes[len(nodes)-1].Frame.Ranks[0].Detail != nil))
	}))
	l.want("the nodes of each launch, and whether its last has detail", got, []string{"30 false", "0 false", "1 true"})
}
