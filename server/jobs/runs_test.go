package jobs

import (
	"slices"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestNodesRunsAreJoinedIntoLaunches(t *testing.T) {
	db, start := pgtest.New(t), time.Now()
	var jobID int64
	err := db.QueryRow(t.Context(), `INSERT INTO jobs (cluster, scheduler, run_key, owner) VALUES ('big', 'none', 'k', 'ann') RETURNING id`).Scan(&jobID)
	if err != nil {
		t.Fatal(err)
	}
	var ids []int64
	for i, c := range []struct {
		what, node       string
		rank             int32
		run              uint64
		second, launchIs int
	}{
		{"the first", "n1", 0, 1, 0, 0},
		{"its restart", "n1", 0, 2, 30, 1},
		{"a node whose backlog comes late", "n2", 1, 1, 1, 0},
		{"and its restart", "n2", 1, 2, 31, 1},
		{"a run that is heard again", "n1", 0, 1, 90, 0},
		{"a second collector of a node", "n2", 2, 7, 40, 1},
		{"a node in another's place, which comes first", "n3", 1, 1, 60, 2},
		{"the node that it joins", "n1", 0, 3, 61, 2},
	} {
		id, err := FindLaunch(t.Context(), db, jobID, wire.RunOf("torch-a", c.rank, c.run), c.node, "train", start.Add(time.Duration(c.second)*time.Second))
		var node Node
		if err == nil {
			node, err = AddNode(t.Context(), db, id, c.node)
		}
		if err == nil {
			err = StoreRoster(t.Context(), db, jobID, node, &wire.Roster{Size: 3, Source: wire.FromProbe, Members: []wire.Member{{Rank: c.rank, PID: int32(i)}}})
		}
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if got := slices.Index(ids, id); got != c.launchIs {
			t.Errorf("%s is in launch %d, not %d", c.what, got, c.launchIs)
		}
	}
}
