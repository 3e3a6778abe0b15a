package postgres_test

import (
	"database/sql"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/rankwatch/rankwatch/migrations"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestWasteAndMarksOfSchema7AreCorrected(t *testing.T) {
	url := pgtest.URL(t)
	old, err := sql.Open("pgx", url)
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, old, migrations.FS)
	if err == nil {
		_, err = provider.UpTo(t.Context(), 7)
	}
	if err == nil { // two launches hang for four hours, and are suspended for one of those
		_, err = old.Exec(`
			INSERT INTO jobs (cluster, scheduler, owner, cores, state, started_at, ended_at) VALUES ('c', 'slurm', 'ann', 100, 'cancelled', '2020-01-01 00:00Z', '2020-01-01 05:00Z');
			INSERT INTO launches (job_id, key, size, started_at, ended_at) SELECT id, n, 50, started_at, ended_at FROM jobs, generate_series(1, 2) n;
			INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since, resolved_at, resolution)
			SELECT 1, id, 'hung', 'missing_rank', '{"roles": [{"doing": "is stuck in the kernel (write)", "nodes": ["n1"]}, {"doing": "is asleep", "nodes": ["n2"]}]}',
				'2020-01-01 01:00Z', ended_at, 'ended' FROM launches;
			INSERT INTO health_changes SELECT id, '2020-01-01 02:00Z', 'unknown', 'none', '', 'The job is suspended, and its clocks are paused.' FROM launches;
			INSERT INTO health_changes SELECT id, '2020-01-01 03:00Z', 'hung', 'missing_rank', '1', 'Held up.' FROM launches;
			INSERT INTO node_marks (job_id, node, reason) VALUES (1, 'n2', 'culprit')`)
	}
	if err != nil {
		t.Fatal(err)
	}
	db, err := postgres.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var got string
	err = db.QueryRow(t.Context(), `SELECT concat_ws(' ', used, wasted, (SELECT string_agg(node || ':' || reason, ' ' ORDER BY node) FROM node_marks)) FROM open_usage`).Scan(&got)
	if err != nil || got != "400 300 n1:in_kernel n2:culprit" {
		t.Errorf("got %q, %v", got, err)
	}
}
