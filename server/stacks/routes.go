package stacks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
)

const (
	// holdFor is below the idle limit of common proxies.
	holdFor     = 25 * time.Second
	bodyTimeout = 30 * time.Second
)

// Mount adds the collectors' routes.
func (s *Service) Mount(router chi.Router) {
	router.With(s.guard.Require(auth.Report)).Get(wire.PathOrders, s.serveOrders)
	router.With(s.guard.Require(auth.Report)).Post(wire.PathStacks, s.acceptReport)
}

func (s *Service) serveOrders(w http.ResponseWriter, r *http.Request) {
	last, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("after"), "0"), 10, 64)
	if err != nil {
		problem.Write(w, http.StatusBadRequest, "after must be the id of an order")
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), holdFor)
	defer cancel()
	orders, changed := s.orders.after(auth.From(ctx).JobID, last)
	for len(orders) == 0 && ctx.Err() == nil {
		select {
		case <-changed:
			orders, changed = s.orders.after(auth.From(ctx).JobID, last)
		case <-ctx.Done():
		case <-s.stopped:
			problem.Write(w, http.StatusServiceUnavailable, "the server is stopping")
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(wire.Orders{Orders: orders}) // the collector asks again
}

func (s *Service) acceptReport(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // not every writer has one
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxStackReport))
	if _, tooBig := errors.AsType[*http.MaxBytesError](err); tooBig {
		problem.Write(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("a report of stacks holds at most %d bytes", wire.MaxStackReport))
		return
	}
	var report wire.StackReport
	if err == nil {
		s.decoding <- struct{}{}
		report, err = wire.DecodeStacks(body)
		<-s.decoding
	}
	if err != nil {
		problem.Write(w, http.StatusBadRequest, err.Error())
		return
	}

	switch err := s.store(r.Context(), auth.From(r.Context()).JobID, report, body); {
	case errors.Is(err, pgx.ErrNoRows):
		problem.Write(w, http.StatusNotFound, fmt.Sprintf("this job has no order %d for node %q", report.Order, report.Node))
	case err != nil:
		s.log.Error("cannot store stacks", "order", report.Order, "error", err)
		problem.Write(w, http.StatusServiceUnavailable, "the stacks could not be stored; send them again")
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

// store keeps a node's answer, unless it is late or has been sent before.
func (s *Service) store(ctx context.Context, jobID int64, report wire.StackReport, body []byte) error {
	// A launch knows its nodes by their short names, where those are enough.
	host := strings.ToLower(wire.ValidText(report.Node))
	var node string
	err := s.db.QueryRow(ctx, `
		SELECT n.node FROM stack_requests r
		JOIN launches l ON l.id = r.launch_id JOIN launch_nodes n ON n.launch_id = l.id
		WHERE r.id = $1 AND l.job_id = $2 AND starts_with($3 || '.', n.node || '.')
		ORDER BY length(n.node) DESC LIMIT 1`, report.Order, jobID, host).Scan(&node)
	if err != nil {
		return err
	}
	_, err = s.db.Exec(ctx, `
		WITH stored AS (
			INSERT INTO stack_reports (request_id, node, report)
			SELECT id, $2, $3 FROM stack_requests WHERE id = $1 AND finished_at IS NULL FOR KEY SHARE
			ON CONFLICT DO NOTHING)
		SELECT pg_notify($4, '')`, report.Order, node, body, postgres.StacksAnswered)
	return err
}
