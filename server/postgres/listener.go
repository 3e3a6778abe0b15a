package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// subscriberQueue is how many payloads wait for a subscriber; more are dropped.
const subscriberQueue = 64

// Listener turns NOTIFY into wake-ups, over one connection. A wake-up can be
// lost, so it only ever tells a reader to look at the tables sooner than it
// would have anyway.
type Listener struct {
	db *pgxpool.Pool

	mu          sync.Mutex
	subscribers map[string]map[chan string]struct{}
	interrupt   context.CancelFunc // makes Run listen to a new channel
}

// NewListener returns a listener that does nothing until Run.
func NewListener(db *pgxpool.Pool) *Listener {
	return &Listener{db: db, subscribers: map[string]map[chan string]struct{}{}, interrupt: func() {}}
}

// Subscribe delivers the payloads sent on a Postgres channel until cancel is
// called. An empty payload also follows each time that some may have been missed.
func (l *Listener) Subscribe(channel string) (payloads <-chan string, cancel func()) {
	queue := make(chan string, subscriberQueue)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.subscribers[channel] == nil {
		l.subscribers[channel] = map[chan string]struct{}{}
		l.interrupt()
	}
	l.subscribers[channel][queue] = struct{}{}
	return queue, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.subscribers[channel], queue)
	}
}

// Run listens until ctx ends, connecting again whenever it has to.
func (l *Listener) Run(ctx context.Context) error {
	for {
		l.listen(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

// listen returns when the connection fails. The readers report an outage.
func (l *Listener) listen(ctx context.Context) {
	conn, err := pgx.ConnectConfig(ctx, l.db.Config().ConnConfig)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	for ctx.Err() == nil {
		if err := l.relay(ctx, conn); err != nil {
			return
		}
	}
}

// relay passes notifications on until there is a new channel to listen to.
func (l *Listener) relay(ctx context.Context, conn *pgx.Conn) error {
	unchanged, interrupt := context.WithCancel(ctx)
	defer interrupt()
	l.mu.Lock()
	l.interrupt = interrupt
	channels := slices.Collect(maps.Keys(l.subscribers))
	l.mu.Unlock()

	for _, channel := range channels {
		if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
			return err
		}
		l.wake(channel, "")
	}
	for {
		note, err := conn.WaitForNotification(unchanged)
		switch {
		case err == nil:
			l.wake(note.Channel, note.Payload)
		case unchanged.Err() != nil:
			return nil
		default:
			return err
		}
	}
}

func (l *Listener) wake(channel, payload string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for queue := range l.subscribers[channel] {
		select {
		case queue <- payload:
		default:
		}
	}
}
