package stacks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// An incident's samples are many and far apart, so that a difference between
// ranks means something. Someone who asks is waiting for the answer.
const (
	incidentSamples, incidentGap = 5, 300 * time.Millisecond
	askedSamples, askedGap       = 3, 25 * time.Millisecond
)

// openOrders holds the open orders by job, so that waiting collectors cost no queries.
type openOrders struct {
	mu      sync.Mutex
	orders  map[int64][]wire.Order // in rising order
	changed chan struct{}          // closed when they change
}

func newOpenOrders() *openOrders { return &openOrders{changed: make(chan struct{})} }

func (o *openOrders) post(orders map[int64][]wire.Order) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !maps.EqualFunc(o.orders, orders, slices.Equal) {
		close(o.changed)
		o.orders, o.changed = orders, make(chan struct{})
	}
}

func (o *openOrders) after(jobID, last int64) (orders []wire.Order, changed <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, order := range o.orders[jobID] {
		if order.ID > last {
			orders = append(orders, order)
		}
	}
	return orders, o.changed
}

func (s *Service) postOrders(ctx context.Context) error {
	rows, _ := s.db.Query(ctx, `
		SELECT l.job_id, r.id, l.key, r.incident_id IS NOT NULL
		FROM stack_requests r JOIN launches l ON l.id = r.launch_id
		WHERE r.finished_at IS NULL ORDER BY r.id`)
	orders := map[int64][]wire.Order{}
	var jobID int64
	var order wire.Order
	var ofIncident bool
	_, err := pgx.ForEachRow(rows, []any{&jobID, &order.ID, &order.Launch, &ofIncident}, func() error {
		order.Samples, order.Gap = askedSamples, askedGap
		if ofIncident {
			order.Samples, order.Gap = incidentSamples, incidentGap
		}
		orders[jobID] = append(orders[jobID], order)
		return nil
	})
	if err != nil {
		return fmt.Errorf("list the open requests for stacks: %w", err)
	}
	s.orders.post(orders)
	return nil
}
