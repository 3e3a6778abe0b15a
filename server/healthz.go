package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// healthz tries a new connection, since a Postgres that takes none can still
// answer on those that it has. Anyone may ask, so one answer serves for a second.
func healthz(db *pgxpool.Pool) http.HandlerFunc {
	var mutex sync.Mutex
	var lastRefusal error
	var triedAt time.Time
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 5*time.Second)
		defer cancel()
		mutex.Lock()
		if time.Since(triedAt) >= time.Second {
			lastRefusal, triedAt = tryConnection(ctx, db), time.Now()
		}
		refusal := lastRefusal
		mutex.Unlock()
		switch {
		case db.Ping(ctx) != nil:
			http.Error(w, "Postgres does not answer", http.StatusServiceUnavailable)
		case refusal != nil:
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
