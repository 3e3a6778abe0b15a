package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	// digestAbove is how many messages may wait before they go as one.
	digestAbove = 3
	// digestPause lets the rest of a storm gather for the next digest.
	digestPause = 10 * time.Second
	maxBackoff  = 5 * time.Minute
	// poll covers a lost wake-up.
	poll        = 5 * time.Second
	outputLines = 5
)

// Notifier delivers to every route. Any number of servers may run one.
type Notifier struct {
	db       *pgxpool.Pool
	listener *postgres.Listener
	routes   []Route
	linkBase string
	log      *slog.Logger
}

// New returns a notifier whose messages link to the server at linkBase. Every
// event from its return onwards reaches the routes.
func New(ctx context.Context, db *pgxpool.Pool, listener *postgres.Listener, routes []Route, linkBase string, log *slog.Logger) (*Notifier, error) {
	for i, route := range routes {
		if err := route.Validate(); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(routes[:i], func(other Route) bool { return other.Name == route.Name }) {
			return nil, fmt.Errorf("two chat routes are named %q", route.Name)
		}
		if err := (outbox{db, route}).register(ctx); err != nil {
			return nil, fmt.Errorf("register chat route %s: %w", route.Name, err)
		}
	}
	return &Notifier{db: db, listener: listener, routes: routes, linkBase: linkBase, log: log}, nil
}

// Run delivers until ctx ends. A route that is slow or down holds up no other.
func (n *Notifier) Run(ctx context.Context) error {
	var routes sync.WaitGroup
	for _, route := range n.routes {
		routes.Go(func() { n.serve(ctx, outbox{n.db, route}) })
	}
	routes.Wait()
	return nil
}

func (n *Notifier) serve(ctx context.Context, box outbox) {
	woken, unsubscribe := n.listener.Subscribe(postgres.EventsAppended)
	defer unsubscribe()
	prunedAt := time.Now()
	loop.Run(ctx, n.log.With("route", box.route.Name), "work the outbox", woken, func(ctx context.Context) (time.Duration, error) {
		wait, err := n.step(ctx, box)
		if time.Since(prunedAt) >= time.Hour {
			prunedAt, err = time.Now(), errors.Join(err, box.prune(ctx))
		}
		if err != nil {
			wait = poll
		}
		return wait, err
	})
}

// step takes in new events, sends at most one message, and says when to come back.
func (n *Notifier) step(ctx context.Context, box outbox) (time.Duration, error) {
	if more, err := box.fill(ctx); err != nil || more {
		return 0, err
	}
	if err := box.unmute(ctx); err != nil {
		return 0, err
	}
	taken, failures, err := box.claim(ctx)
	if taken {
		// A shutdown waits for the send, so that the next start does not repeat it.
		sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), claimFor)
		defer cancel()
		err = n.deliver(sending, box, failures)
	}
	if err != nil {
		return 0, err
	}
	return box.untilDue(ctx, poll)
}

func (n *Notifier) deliver(ctx context.Context, box outbox, failures int) error {
	if box.route.Service == email {
		return n.deliverMail(ctx, box, failures)
	}
	due, err := box.waiting(ctx)
	if err != nil || len(due) == 0 {
		return err
	}
	for i := range due {
		due[i] = due[i].Linked(n.linkBase)
	}
	service := services[box.route.Service]
	m, pause := single(due[0], n.lastOutput(ctx, box.route, due[0])), service.gap
	if len(due) > digestAbove {
		m, pause = digest(due, n.linkBase), digestPause
	}
	failed := post(ctx, box.route, m)
	if failed != nil {
		pause = backoff(failures, failed)
		n.log.Warn("send to chat", "route", box.route.Name, "error", failed, "dropped", failed.hopeless, "next_try", pause)
	}
	return box.settle(ctx, m.events, failed, pause)
}

func backoff(failures int, failed *failure) time.Duration {
	return max(min(time.Second<<min(failures, 20), maxBackoff), failed.retryAfter)
}

func (n *Notifier) lastOutput(ctx context.Context, route Route, e events.Event) []string {
	if !route.IncludeOutput || e.Type == events.IncidentResolved {
		return nil
	}
	var lines []string
	// The alert matters more than its trimmings.
	if e.Crash != nil {
		_ = n.db.QueryRow(ctx, `SELECT verdict#>'{roles,0,last_output}' FROM launches WHERE id = $1`, e.Crash.LaunchID).Scan(&lines)
	} else {
		_ = n.db.QueryRow(ctx, `SELECT verdict#>'{roles,0,last_output}' FROM incidents WHERE id = $1`, e.Incident.ID).Scan(&lines)
	}
	return lines[max(0, len(lines)-outputLines):]
}

// Test sends a message to a route at once, past the outbox. Mail goes to a user or an address.
func (n *Notifier) Test(ctx context.Context, name, to string) error {
	var names []string
	for _, route := range n.routes {
		names = append(names, route.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		return api.Refuse(http.StatusNotFound, "no chat route has that name: %q is not among %q", name, names)
	}
	m := message{
		id: "test-" + rand.Text(), kind: "test", link: n.linkBase,
		text: fmt.Sprintf("This is a test from rankwatch. Alerts for the route %s will arrive here.", events.Defuse(name)),
	}
	var failed *failure
	switch route := n.routes[i]; {
	case route.Service != email:
		failed = post(ctx, route, m)
	case len(route.recipients(to, "")) == 0:
		return api.Refuse(http.StatusBadRequest, "the route %s sends mail, so say to whom: a user or an address, with --to", name)
	default:
		failed = sendMail(ctx, route, route.recipients(to, ""), letter{Subject: "A test", Items: []item{{Heading: "A test", Summary: m.text, Link: m.link}}})
	}
	if failed != nil {
		return api.Refuse(http.StatusBadGateway, "send to route %s: %v", name, failed)
	}
	return nil
}
