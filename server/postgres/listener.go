package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgxlisten"
)

// The channels that servers notify each other on. A new one goes into NewListener too.
const (
	EventsAppended       = "rankwatch_events"
	CredentialsWithdrawn = "credentials_withdrawn"
	StacksRequested      = "rankwatch_stacks_requested"
	StacksAnswered       = "rankwatch_stacks_answered"
	StacksFinished       = "rankwatch_stacks_finished"
)

// Listener turns NOTIFY into wake-ups, over one connection. A wake-up can be
// lost, so it only ever tells a reader to look at the tables sooner than it
// would have anyway.
type Listener struct {
	connection pgxlisten.Listener
	channels   map[string]*subscribers
}

// NewListener returns a listener that does nothing until Run.
func NewListener(db *pgxpool.Pool) *Listener {
	connect := func(ctx context.Context) (*pgx.Conn, error) { return pgx.ConnectConfig(ctx, db.Config().ConnConfig) }
	l := &Listener{pgxlisten.Listener{Connect: connect, ReconnectDelay: time.Second}, map[string]*subscribers{}}
	for _, channel := range []string{EventsAppended, CredentialsWithdrawn, StacksRequested, StacksAnswered, StacksFinished} {
		l.channels[channel] = &subscribers{}
		l.connection.Handle(channel, l.channels[channel])
	}
	return l
}

// Subscribe wakes the caller, until cancel is called, when one of the channels above
// is notified, and after each new connection. Wake-ups that wait become one.
func (l *Listener) Subscribe(channel string) (woken <-chan struct{}, cancel func()) {
	queue, queues := make(chan struct{}, 1), &l.channels[channel].queues
	queues.Store(queue, nil)
	return queue, func() { queues.Delete(queue) }
}

// Run listens until ctx ends, connecting again whenever it has to. The readers
// report an outage.
func (l *Listener) Run(ctx context.Context) error {
	_ = l.connection.Listen(ctx) // its only error is that of ctx
	return nil
}

// subscribers are those of one channel. Each key of queues is a chan struct{}.
type subscribers struct{ queues sync.Map }

func (s *subscribers) HandleNotification(ctx context.Context, note *pgconn.Notification, conn *pgx.Conn) error {
	return s.HandleBacklog(ctx, note.Channel, conn)
}

// HandleBacklog wakes them all. pgxlisten calls it once a new connection listens.
func (s *subscribers) HandleBacklog(context.Context, string, *pgx.Conn) error {
	for queue := range s.queues.Range {
		select {
		case queue.(chan struct{}) <- struct{}{}:
		default:
		}
	}
	return nil
}
