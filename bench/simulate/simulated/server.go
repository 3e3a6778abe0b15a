package simulated

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/httpclient"
	"github.com/rankwatch/rankwatch/internal/wire"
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

// UseTLS sets how an https server is checked. Call it before Open.
func (s *Server) UseTLS(config *tls.Config) {
	s.endpoint.HTTP.Transport.(*http.Transport).TLSClientConfig = config
}

// Close closes the connections that are not in use.
func (s *Server) Close() { s.endpoint.HTTP.CloseIdleConnections() }

func (s *Server) postJSON(ctx context.Context, path, token string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return s.post(ctx, path, token, httpclient.JSON, func() []byte { return body }, out)
}

// post tries for a minute, as long as the server might yet take the request.
func (s *Server) post(ctx context.Context, path, token, contentType string, body func() []byte, out any) error {
	answer, err := backoff.Retry(ctx, func() ([]byte, error) {
		request := httpclient.Request{Method: http.MethodPost, Path: path, ContentType: contentType, Body: body()}
		answer, err := httpclient.Exchange(ctx, s.endpoint, "Bearer "+token, request)
		if status := httpclient.Status(err); status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithMaxElapsedTime(time.Minute), backoff.WithNotify(func(error, time.Duration) { s.Retries.Add(1) }))
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

func (s *Server) postBatch(ctx context.Context, j *Job, batch *wire.Batch) (ack wire.Ack, err error) {
	encoded, err := wire.EncodeBatch(batch)
	if err != nil {
		return ack, err
	}
	err = s.post(ctx, wire.PathBatch, j.token, wire.ContentType, func() []byte {
		body := bytes.Clone(encoded) // an abandoned attempt may still be reading its own
		wire.Restamp(body, j.now())
		return body
	}, &ack)
	return ack, err
}
