package postgres_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestPrivateKeepsItsDataInAnAwkwardFolder(t *testing.T) {
	ctx := t.Context()
	// Too long for a socket, with a space, and closed to the user that root hands Postgres to.
	dir := filepath.Join(t.TempDir(), "my data", strings.Repeat("deep", 30))
	query := func(sql string) (n int) {
		private, err := postgres.StartPrivate(ctx, dir)
		if err != nil {
			t.Fatal(err)
		}
		defer private.Stop()
		if _, err := postgres.StartPrivate(ctx, dir); err == nil || !strings.Contains(err.Error(), "another rankwatch server") {
			t.Errorf("a second server on the folder got %v", err)
		}
		db, err := postgres.Open(ctx, private.URL("postgres"))
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if err := db.QueryRow(ctx, sql).Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	query(`INSERT INTO jobs (cluster, scheduler, owner, size) VALUES ('c', 'none', 'ann', 42) RETURNING id`)
	if size := query(`SELECT size FROM jobs`); size != 42 {
		t.Errorf("after a restart the job has size %d, want 42", size)
	}
}

func TestPrivateLeavesDataOfAnotherVersionAlone(t *testing.T) {
	dir := t.TempDir()
	version := filepath.Join(dir, "postgres", "PG_VERSION")
	if err := errors.Join(os.Mkdir(filepath.Dir(version), 0o700), os.WriteFile(version, []byte("99\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := postgres.StartPrivate(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "written by Postgres 99") {
		t.Errorf("got %v, want the version named", err)
	}
	if text, _ := os.ReadFile(version); string(text) != "99\n" {
		t.Errorf("the data was touched: PG_VERSION is %q", text)
	}
}

func TestOpenRefusesANewerSchema(t *testing.T) {
	url := pgtest.URL(t)
	db, err := postgres.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`); err != nil {
		t.Fatal(err)
	}
	if _, err := postgres.Open(t.Context(), url); !errors.Is(err, postgres.ErrNewerSchema) {
		t.Errorf("got %v, want ErrNewerSchema", err)
	}
}

func TestListenerWakesAgainAfterLosingItsConnection(t *testing.T) {
	ctx, db := t.Context(), pgtest.New(t)
	listener := postgres.NewListener(db)
	woken, cancel := listener.Subscribe(postgres.EventsAppended)
	defer cancel()
	go listener.Run(ctx) //nolint:errcheck // it only ever returns nil
	for range 2 {
		<-woken // listening has begun
		if _, err := db.Exec(ctx, `SELECT pg_notify($1, '')`, postgres.EventsAppended); err != nil {
			t.Fatal(err)
		}
		<-woken
		ended, err := db.Exec(ctx, `
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query ILIKE 'LISTEN%'`)
		if err != nil || ended.RowsAffected() != 1 {
			t.Fatalf("ended %d connections, %v", ended.RowsAffected(), err)
		}
	}
}
