// Package server wires the server's parts together, and runs them.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/collectors/poll"
	"github.com/rankwatch/rankwatch/server/act"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/feed"
	"github.com/rankwatch/rankwatch/server/ingest"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/metrics"
	"github.com/rankwatch/rankwatch/server/notice"
	"github.com/rankwatch/rankwatch/server/notify"
	"github.com/rankwatch/rankwatch/server/policy"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/rest"
	"github.com/rankwatch/rankwatch/server/retention"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/views"
	"github.com/rankwatch/rankwatch/web"
)

// Run serves until ctx ends. It calls ready once requests will be answered.
func Run(ctx context.Context, config Config, log *slog.Logger, ready func(*Server, Address)) error {
	// Most of the heap is the ranks of large launches, and most of that is replaced at each beat.
	debug.SetGCPercent(40)
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	defer listener.Close()

	if config.DatabaseURL == "" {
		private, err := postgres.StartPrivate(ctx, config.Data)
		if err != nil {
			return err
		}
		defer private.Stop()
		config.DatabaseURL = private.URL("postgres")
	}
	db, err := postgres.Open(ctx, config.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()

	socket, err := newSocket(ctx, listener, config, db, log)
	if err != nil {
		return err
	}
	config.Auth.DirectURLs, config.Auth.Fingerprint = socket.Direct, socket.Fingerprint
	s, err := New(ctx, db, config, socket.Public, log)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Run(ctx) })
	group.Go(func() error { return socket.serve(ctx, s.Handler, config.MaxConnections, log) })
	ready(s, socket.Address)
	return group.Wait()
}

// Server is the routes and the work behind them, on an open database.
type Server struct {
	Handler http.Handler
	Router  chi.Router // Handler's routes, for listing
	Auth    *auth.Authenticator
	workers []func(context.Context) error
}

// New wires a server. Links in its alerts start with linkBase.
func New(ctx context.Context, db *pgxpool.Pool, config Config, linkBase string, log *slog.Logger) (*Server, error) {
	config.Auth.PublicURL = config.PublicURL
	guard, err := auth.New(ctx, db, config.Auth, log)
	if err != nil {
		return nil, err
	}
	listener := postgres.NewListener(db)
	notifier, err := notify.New(ctx, db, listener, config.Chat, linkBase, log)
	if err != nil {
		return nil, err
	}
	intake := ingest.New(db, guard, config.Ingest, log)
	source := views.New(db, config.Thresholds, log)
	reader := read.New(db, source)
	hangs := policy.New(db, config.Policy, source, log)
	eventFeed := feed.New(reader, guard, listener, linkBase, log)
	stackService := stacks.New(db, guard, listener, log)
	actor := act.New(db, reader, stackService, hangs)
	pages := web.New(guard, reader, actor, log)
	judges := judge.New(db, source, log)
	meter := metrics.New(db, judges.Lag)
	meter.Add(intake.Collectors()...)
	meter.Gauge("rankwatch_feed_readers", "Websockets that follow the feed on this server.", eventFeed.Readers)

	router := chi.NewRouter()
	router.Use(meter.Observe)
	router.With(guard.Require(auth.Public)).Get("/healthz", healthz(db))
	meter.Mount(router, guard)
	intake.Mount(router)
	stackService.Mount(router)
	eventFeed.Mount(router)
	pages.Mount(router)
	rest.New(guard, reader, actor, notifier, linkBase, log).Mount(router)

	workers := []func(context.Context) error{
		listener.Run, intake.Run, judges.Run, eventFeed.Run, notifier.Run, hangs.Run, stackService.Run,
		retention.New(db, config.Retention, log).Run,
		func(ctx context.Context) error { return guard.Run(ctx, listener) },
	}
	if config.HangNotice == nil || *config.HangNotice {
		board := notice.New(db, linkBase, log)
		intake.Notices, workers = board.Of, append(workers, board.Run)
	}
	for _, scheduler := range config.Poll {
		workers = append(workers, poll.New(scheduler, actor.Poller("serve"), log).Run)
	}
	return &Server{Handler: problem.Linger(guard.StripPrefix(router)), Router: router, Auth: guard, workers: workers}, auth.CheckRoutes(router)
}

// Run does the work behind the routes until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, work := range s.workers {
		group.Go(func() error { return work(ctx) })
	}
	return group.Wait()
}
