package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/endpoint"
)

const shutdownGrace = 5 * time.Second

type socket struct {
	net.Listener
	Address
}

// Address says how a server is reached.
type Address struct {
	URL    string   // from this machine
	Public string   // from others
	Direct []string // under each name of this machine that it listens on
	// Fingerprint is set if the server made its certificate itself.
	Fingerprint string
}

// newSocket puts TLS on the listener, where it is to have it.
func newSocket(ctx context.Context, listener net.Listener, config Config, db *pgxpool.Pool, log *slog.Logger) (*socket, error) {
	bound := listener.Addr().(*net.TCPAddr)
	host, _, _ := net.SplitHostPort(config.Listen) // Listen has accepted it
	here, elsewhere, names := host, host, []string{host, bound.IP.String()}
	if bound.IP.IsUnspecified() {
		names = machineNames()
		here, elsewhere = "127.0.0.1", names[0]
	} else if bound.IP.IsLoopback() {
		names = append(names, "localhost")
	}

	s, scheme, port := &socket{Listener: listener}, "https", strconv.Itoa(bound.Port)
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case config.TLSCert != "":
		site := &siteCertificate{certFile: config.TLSCert, keyFile: config.TLSKey, log: log}
		certificate, err := site.at(time.Now())
		if err != nil {
			return nil, err
		}
		secure.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return site.at(time.Now()) }
		s.Listener, names = tls.NewListener(listener, secure), append(names, certificate.Leaf.DNSNames...)
	case bound.IP.IsLoopback() || config.asksForPlainHTTP(port):
		scheme = "http"
	default:
		certificate, err := ownCertificate(ctx, config, db, names)
		if err != nil {
			return nil, err
		}
		secure.Certificates = []tls.Certificate{certificate}
		s.Listener, s.Fingerprint = tls.NewListener(listener, secure), endpoint.Fingerprint(certificate.Leaf)
	}
	urlOf := func(name string) string { return scheme + "://" + net.JoinHostPort(name, port) }
	s.URL, s.Public = urlOf(here), cmp.Or(strings.TrimRight(config.PublicURL, "/"), urlOf(elsewhere))
	for _, name := range names {
		s.Direct = append(s.Direct, urlOf(name))
	}
	return s, nil
}

// machineNames starts with the host's name.
func machineNames() []string {
	host, _ := os.Hostname()
	short, _, _ := strings.Cut(host, ".")
	names := slices.Compact([]string{cmp.Or(host, "localhost"), cmp.Or(short, "localhost"), "localhost"})
	addresses, _ := net.InterfaceAddrs() // it is then known by its names alone
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			names = append(names, network.IP.String())
		}
	}
	return names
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
	limitConnections(server, cmp.Or(maxConnections, defaultConnections))
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", s.URL, err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
