// Package pgtest gives each test a database of its own, on one real Postgres
// that lives as long as the test binary.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/postgres"
)

const migrated = "migrated"

type instance struct {
	*postgres.Private
	sweeper io.Closer // closed only by our exit
}

var shared = sync.OnceValues(func() (*instance, error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "rankwatch-pg-")
	if err != nil {
		return nil, err
	}
	sweeper, err := removeAfterExit(dir)
	if err != nil {
		return nil, err
	}
	private, err := postgres.StartPrivate(ctx, dir, "fsync=off", "jit=off", "max_connections=300")
	if err != nil {
		return nil, err
	}
	pg := &instance{private, sweeper}
	if err := pg.exec("CREATE DATABASE " + migrated); err != nil {
		return nil, err
	}
	db, err := postgres.Open(ctx, pg.URL(migrated))
	if err != nil {
		return nil, err
	}
	db.Close()
	return pg, nil
})

// removeAfterExit starts a shell that deletes dir once this process and its
// Postgres have gone, so that packages need no TestMain.
func removeAfterExit(dir string) (io.Closer, error) {
	const script = `read -r _; for _ in $(seq 100); do [ -e "$1/postgres/postmaster.pid" ] && sleep 0.1; done; rm -rf "$1"`
	cmd := exec.Command("sh", "-c", script, "sh", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return stdin, cmd.Start()
}

func (pg *instance) exec(sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, pg.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// New returns a pool on a new database with the schema applied.
func New(t testing.TB) *pgxpool.Pool {
	t.Helper()
	db, err := pgxpool.New(t.Context(), create(t, migrated)+"&pool_max_conns=12")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

// URL returns the address of a new database with no schema.
func URL(t testing.TB) string {
	t.Helper()
	return create(t, "template0")
}

func create(t testing.TB, template string) string {
	t.Helper()
	pg, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	name := "test_" + strings.ToLower(rand.Text())
	if err := pg.exec(fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", name, template)); err != nil {
		t.Fatal(err)
	}
	return pg.URL(name)
}
