package read_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/read"
)

// simulateMonth runs 3,000 jobs of 20 users on 40 nodes. The first few nodes get most of them, three
// users' programs crash or get stuck in half of theirs, and one of those always asks for n5. Any node
// has some trouble by chance. Node n33, which gets few jobs, has one trouble in a share of them.
func simulateMonth(t *testing.T, seed uint64, bad api.NodeTrouble, share float64) *pgxpool.Pool {
	db, random := pgtest.New(t), rand.New(rand.NewPCG(seed, 20))
	var jobs, nodes, marks [][]any
	for id := int64(1); id <= 3000; id++ {
		user, at := random.IntN(20), time.Now().Add(-time.Duration(random.Int64N(int64(29*24*time.Hour))))
		first, count := int(40*random.Float64()*random.Float64()), 1+random.IntN(4)
		if user == 0 {
			first, count = 5, 1
		}
		jobs = append(jobs, []any{"big", "slurm", fmt.Sprint("user", user), at, at.Add(time.Hour)})
		for i := range count {
			node := fmt.Sprint("n", (first+i)%40)
			nodes = append(nodes, []any{id, node, "probe"})
			switch draw := random.Float64(); {
			case node == "n33" && draw < share:
				marks = append(marks, []any{id, node, bad, at})
			case user < 3 && i == 0 && draw < 0.5:
				marks = append(marks, []any{id, node, []api.NodeTrouble{api.NodeCrash, api.NodeCrash, api.NodeInKernel}[user], at})
			case draw > 0.995:
				marks = append(marks, []any{id, node, api.NodeTroubles()[random.IntN(4)], at})
			}
		}
	}
	load := func(table string, rows [][]any, columns ...string) {
		if _, err := db.CopyFrom(t.Context(), pgx.Identifier{table}, columns, pgx.CopyFromRows(rows)); err != nil {
			t.Fatal(err)
		}
	}
	load("jobs", jobs, "cluster", "scheduler", "owner", "started_at", "ended_at")
	exec(t, db, `INSERT INTO launches (job_id, key) SELECT id, '' FROM jobs ORDER BY id`)
	load("launch_nodes", nodes, "launch_id", "node", "source")
	load("node_marks", marks, "job_id", "node", "reason", "at")
	exec(t, db, `ANALYZE`)
	return db
}

func suspectsOf(t testing.TB, db *pgxpool.Pool) []api.SuspectNode {
	t.Helper()
	nodes, _, err := read.New(db, nil).SuspectNodes(t.Context(), admin, read.JobFilter{}, read.Page{})
	if err != nil || len(nodes) < 2 {
		t.Fatal(nodes, err)
	}
	return nodes
}

func TestTheBadNodeComesFirstInASimulatedMonth(t *testing.T) {
	for seed, trouble := range api.NodeTroubles() {
		nodes := suspectsOf(t, simulateMonth(t, uint64(seed), trouble, 0.25))
		if nodes[0].Name != "n33" || nodes[0].Confidence != api.High || nodes[1].Confidence == api.High {
			t.Errorf("with %s, the first are %+v", trouble, nodes[:2])
		}
		if first := suspectsOf(t, simulateMonth(t, uint64(seed), trouble, 0))[0]; first.Confidence == api.High {
			t.Errorf("with no bad node, the first is %+v", first)
		}
	}
}

func TestANodesRecordIsWhatWasCounted(t *testing.T) {
	db := pgtest.New(t)
	exec(t, db, `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, owner) VALUES
			('big', 'slurm', '1', 'ann'), ('big', 'slurm', '2', 'bob'), ('big', 'slurm', '3', 'bob'), ('small', 'sge', '1', 'ann');
		INSERT INTO launches (job_id, key) SELECT id, '' FROM jobs ORDER BY id;
		INSERT INTO launch_nodes (launch_id, node, source) SELECT id, node, 'probe' FROM launches, unnest('{n1,n2,"n[1-9]",all}'::text[]) node;
		INSERT INTO node_marks (job_id, node, reason, at) VALUES
			(1, 'n1', 'lost', now()), (2, 'n1', 'slow', now() - interval '1 h'), (3, 'n1', 'crash', now()), (3, 'n1', 'culprit', now()), (4, 'n1', 'lost', now())`)
	for node, want := range map[[2]string]string{
		{"big", "n1"}:     "[1 2] of 3, last 1: scontrol update NodeName=n1 State=DRAIN Reason=rankwatch",
		{"small", "n1"}:   "[4] of 1, last 4: qmod -d '*@n1'",
		{"small", "n2"}:   "[] of 1, last 0: qmod -d '*@n2'",
		{"big", "n[1-9]"}: "[] of 3, last 0: ",
		{"big", "all"}:    "[] of 3, last 0: ",
	} {
		record, err := read.New(db, nil).Node(t.Context(), admin, node[1], read.JobFilter{Cluster: node[0]})
		ids := []int64{}
		for _, event := range record.Events {
			ids = append(ids, event.JobID)
		}
		if got := fmt.Sprintf("%v of %d, last %d: %s", ids, record.JobsRun, record.LastJobID, record.Drain); err != nil || got != want {
			t.Errorf("%s has %s, %v", node, got, err)
		}
	}
}

// BenchmarkSuspectNodes has a month of 100,000 simulated jobs, each on four of 1,000 nodes.
func BenchmarkSuspectNodes(b *testing.B) {
	db := pgtest.New(b)
	exec(b, db, `
		INSERT INTO jobs (cluster, scheduler, owner, started_at, ended_at) SELECT 'big', 'slurm', 'user' || n % 297, at, at + '1 h'
		FROM generate_series(1, 100000) n, LATERAL (SELECT now() - interval '30 d' + n * interval '25 s' AS at) t;
		INSERT INTO launches (job_id, key) SELECT id, '' FROM jobs ORDER BY id;
		INSERT INTO launch_nodes (launch_id, node, source) SELECT id, 'n' || (id * 7 + i) % 1000, 'probe' FROM launches, generate_series(1, 4) i;
		INSERT INTO node_marks (job_id, node, reason) SELECT id, 'n' || (id * 7 + 1) % 1000, 'crash' FROM jobs WHERE id % 37 = 0;
		ANALYZE`)
	for b.Loop() {
		suspectsOf(b, db)
	}
}
