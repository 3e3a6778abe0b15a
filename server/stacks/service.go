// Package stacks asks a launch's collectors for stacks, and keeps the merged tree.
//
// A request is a row. Every server offers the open requests to the collectors
// that are waiting on it, stores their answers, and merges those of a request
// that is complete, so it does not matter which server anyone reaches.
package stacks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// pollInterval stands in for a notification that was lost.
const pollInterval = time.Second

// ErrEnded is the answer to a request for the stacks of a launch that is over.
var ErrEnded = api.Refuse(http.StatusConflict, "the launch has ended, so there are no stacks to take")

// Service is one server's part in taking stacks.
type Service struct {
	db       *pgxpool.Pool
	guard    *auth.Authenticator
	listener *postgres.Listener
	log      *slog.Logger

	orders  *openOrders
	stopped chan struct{}
	// decoding bounds the reports that are unpacked at once; the rest wait.
	decoding chan struct{}
	// patience is how long a node that is alive gets to answer.
	patience time.Duration
}

// New returns a service that does nothing until Run.
func New(db *pgxpool.Pool, guard *auth.Authenticator, listener *postgres.Listener, log *slog.Logger) *Service {
	return &Service{
		db: db, guard: guard, listener: listener, log: log,
		orders: newOpenOrders(), stopped: make(chan struct{}), decoding: make(chan struct{}, 2), patience: 10 * time.Second,
	}
}

// Run requests stacks for each new incident, and sees requests through, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	defer close(s.stopped)
	var workers sync.WaitGroup
	workers.Go(func() { s.repeat(ctx, postgres.EventsAppended, s.requestForIncidents) })
	workers.Go(func() { s.repeat(ctx, postgres.StacksRequested, s.postOrders) })
	workers.Go(func() { s.repeat(ctx, postgres.StacksAnswered, s.finishRequests) })
	workers.Wait()
	return nil
}

// repeat does work whenever a channel is notified, and now and then besides.
func (s *Service) repeat(ctx context.Context, channel string, work func(context.Context) error) {
	wake, cancel := s.listener.Subscribe(channel)
	defer cancel()
	loop.Run(ctx, s.log, "take stacks", wake, func(ctx context.Context) (time.Duration, error) { return pollInterval, work(ctx) })
}

// Take takes a launch's stacks now.
func (s *Service) Take(ctx context.Context, launchID int64) (*stacktree.Tree, error) {
	wake, cancel := s.listener.Subscribe(postgres.StacksFinished)
	defer cancel()
	var id int64
	err := s.requesting(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `
			INSERT INTO stack_requests (launch_id) SELECT id FROM launches WHERE id = $1 AND ended_at IS NULL
			ON CONFLICT (launch_id, (coalesce(incident_id, 0))) WHERE finished_at IS NULL DO UPDATE SET launch_id = $1
			RETURNING id`, launchID).Scan(&id)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, ErrEnded
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the stacks of launch %d: %w", launchID, err)
	}

	ctx, stop := context.WithTimeout(ctx, s.patience+time.Minute)
	defer stop()
	for loop.Wait(ctx, wake, pollInterval) {
		if tree, err := readTree(ctx, s.db, "id = $1", id); tree != nil || err != nil {
			return tree, err
		}
	}
	return nil, fmt.Errorf("wait for the stacks of launch %d: %w", launchID, ctx.Err())
}

func (s *Service) requestForIncidents(ctx context.Context) error {
	const unasked = `FROM incidents i WHERE resolved_at IS NULL AND NOT EXISTS (SELECT FROM stack_requests WHERE incident_id = i.id)`
	var found bool
	err := s.db.QueryRow(ctx, `SELECT EXISTS (SELECT `+unasked+`)`).Scan(&found)
	if err == nil && found {
		err = s.requesting(ctx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `INSERT INTO stack_requests (launch_id, incident_id) SELECT launch_id, id `+unasked)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("ask for the stacks of new incidents: %w", err)
	}
	return nil
}

// requesting runs a transaction that makes requests. They take turns, so that
// ids become visible in order and a collector need remember only the last.
func (s *Service) requesting(ctx context.Context, insert func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext($1)), pg_notify($1, ''), pg_notify($2, '')`, postgres.StacksRequested, postgres.StacksAnswered); err != nil {
			return err
		}
		return insert(tx)
	})
}
