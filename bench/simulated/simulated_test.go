package simulated

import (
	"log/slog"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/ingest"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Benchmarks count incidents, so each trouble must get the verdict that it stands for.
func TestEachTroubleIsJudgedAsWhatItSimulates(t *testing.T) {
	const token = "an-admin-token-for-tests"
	ctx, db, log := t.Context(), pgtest.New(t), slog.New(slog.DiscardHandler)
	guard, err := auth.New(ctx, db, auth.Config{AdminToken: token}, log)
	check(t, err)
	in, router := ingest.New(db, guard, ingest.Config{}, log), chi.NewRouter()
	in.Mount(router)
	web := httptest.NewServer(router)
	var running sync.WaitGroup
	running.Go(func() { _ = in.Run(ctx) })
	t.Cleanup(func() { web.Close(); running.Wait() })

	for trouble, want := range map[Trouble]struct {
		kind     api.Kind
		culprits string
	}{
		Healthy: {api.NoTrouble, ""}, Skipped: {api.MissingRank, "70"}, Stopped: {api.MissingRank, "70"},
		Silent: {api.MissingRank, "70"}, Deadlock: {api.Deadlock, "70-71"},
	} {
		job, err := NewServer(web.URL, token).Open(ctx, Spec{
			Ranks: 100, RanksPerNode: 50, Interval: time.Minute, History: time.Hour, Greet: true, LinesPerSecond: 1,
			Trouble: trouble, Culprit: 70, TroubleAfter: -20 * time.Minute,
		})
		check(t, err)
		check(t, job.Beat(ctx))
		var id int64
		check(t, db.QueryRow(ctx, `SELECT launch_id FROM jobs WHERE id = $1`, job.ID).Scan(&id))
		nodes, err := frames.Latest(ctx, db, id)
		check(t, err)
		launch := diagnose.Launch{Size: 100, StartedAt: time.Now().Add(-time.Hour), Nodes: nodes[id]}
		verdict, _ := explain.Verdict(launch, time.Now(), diagnose.Limits{StallAfter: 30 * time.Second, HungAfter: time.Hour})
		if verdict.Kind != want.kind || verdict.Culprits.String() != want.culprits {
			t.Errorf("%s: got %s with culprits %q: %s", trouble, verdict.Kind, verdict.Culprits, verdict.Summary)
		}
		check(t, job.End(ctx))
	}
}
