package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/connlimit"
)

// shutdownGrace is how long requests under way get to finish.
const shutdownGrace = 5 * time.Second

// socket is the server's one listening address.
type socket struct {
	net.Listener
	url string // reaches it from this machine
}

func listen(config Config) (*socket, error) {
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	address := listener.Addr().(*net.TCPAddr)
	host, _, _ := net.SplitHostPort(config.Listen) // Listen has accepted it
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	hostPort := net.JoinHostPort(host, strconv.Itoa(address.Port))
	if config.TLSCert == "" {
		return &socket{listener, "http://" + hostPort}, nil
	}
	certificate, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("load the TLS certificate %s and its key %s: %w", config.TLSCert, config.TLSKey, err)
	}
	secure := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})
	return &socket{secure, "https://" + hostPort}, nil
}

func (s *socket) serve(ctx context.Context, handler http.Handler, maxConnections int, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// Websockets and long polls end with the server; Shutdown alone would not end them.
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	connlimit.Apply(server, cmp.Or(maxConnections, connlimit.Default))
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", s.url, err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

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
