package server

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"
)

// healthz tries a new connection, since a Postgres that takes none can still
// answer on those that it has. Anyone may ask, so one answer serves for a second.
func healthz(db *pgxpool.Pool) http.HandlerFunc {
	var refusing atomic.Bool
	tries := rate.Sometimes{Interval: time.Second}
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 5*time.Second)
		defer cancel()
		tries.Do(func() { refusing.Store(tryConnection(ctx, db) != nil) })
		switch {
		case db.Ping(ctx) != nil:
			http.Error(w, "Postgres does not answer", http.StatusServiceUnavailable)
		case refusing.Load():
			http.Error(w, "Postgres takes no new connection", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	}
}

func tryConnection(ctx context.Context, db *pgxpool.Pool) error {
	conn, err := pgx.ConnectConfig(ctx, db.Config().ConnConfig)
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
