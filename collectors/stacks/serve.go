package stacks

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// pollTimeout is well beyond the time for which the server holds a request open.
	pollTimeout  = time.Minute
	ordersAtOnce = 3
)

// EachOrder calls obey once for each of a job's orders, until ctx ends. A few
// run at once, so that someone who asks does not wait for an incident's samples.
// The node opens no port: an order is the answer to a request that is held open.
func EachOrder(ctx context.Context, link *uplink.Link, obey func(wire.Order)) {
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, ordersAtOnce)
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 250*time.Millisecond, 5*time.Second
	var last int64
	for ctx.Err() == nil {
		orders, err := awaitOrders(ctx, link, last)
		if err != nil {
			// Whoever sends the heartbeats reports that the server is away.
			wait(ctx, retry.NextBackOff())
			continue
		}
		retry.Reset()
		for _, order := range orders {
			last = max(last, order.ID)
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				obey(order)
			})
		}
	}
}

func awaitOrders(ctx context.Context, link *uplink.Link, after int64) ([]wire.Order, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var orders wire.Orders
	err := link.Ask(ctx, uplink.Request{Method: http.MethodGet, Path: fmt.Sprintf("%s?after=%d", wire.PathOrders, after)}, &orders)
	return orders.Orders, err
}

// Send answers an order. If that fails, the tree shows the node's ranks as
// having given no answer in time.
func Send(ctx context.Context, link *uplink.Link, report wire.StackReport) {
	body, err := wire.EncodeStacks(report)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, _ = backoff.Retry(ctx, func() ([]byte, error) {
		return link.Do(ctx, uplink.Request{Method: http.MethodPost, Path: wire.PathStacks, ContentType: "application/gzip", Body: body})
	}, backoff.WithMaxTries(3))
}
