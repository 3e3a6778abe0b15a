package simulated

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/httpclient"
)

// Server is a rankwatch server that simulated jobs report to.
type Server struct {
	endpoint endpoint.Endpoint

	// Counts of what the server has acknowledged, and of requests sent again.
	Heartbeats, Lines, Retries atomic.Int64
	// Interval is the last time.Duration that the server asked nodes to keep to.
	Interval atomic.Int64
}

// NewServer returns a Server for a URL and a user's or admin's token.
func NewServer(url, token string) *Server {
	transport := &http.Transport{MaxIdleConnsPerHost: 1 << 16, IdleConnTimeout: time.Minute, DisableCompression: true}
	return &Server{endpoint: endpoint.Endpoint{URL: url, Token: token, HTTP: &http.Client{Transport: transport, Timeout: 30 * time.Second}}}
}

// Client calls the server's REST API with the same token.
func (s *Server) Client() *client.Client { return client.New(s.endpoint) }

// Close closes the connections that are not in use.
func (s *Server) Close() { s.endpoint.HTTP.CloseIdleConnections() }

// retry tries for a minute, as long as the server might yet take the request.
func retry[T any](ctx context.Context, s *Server, request func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		answer, err := request()
		if status := httpclient.Status(err); status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithMaxElapsedTime(time.Minute), backoff.WithNotify(func(error, time.Duration) { s.Retries.Add(1) }))
}
