package simulated

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Server is a rankwatch server that simulated jobs report to.
type Server struct {
	url, token string
	client     *http.Client

	// Counts of what the server has acknowledged, and of requests sent again.
	Heartbeats, Lines, Retries atomic.Int64
	// Interval is the last time.Duration that the server asked nodes to keep to.
	Interval atomic.Int64
}

// NewServer returns a Server for a URL and a user's or admin's token.
func NewServer(url, token string) *Server {
	transport := &http.Transport{MaxIdleConnsPerHost: 1 << 16, IdleConnTimeout: time.Minute, DisableCompression: true}
	return &Server{url: url, token: token, client: &http.Client{Transport: transport, Timeout: 30 * time.Second}}
}

// UseTLS sets how an https server is checked. Call it before Open.
func (s *Server) UseTLS(config *tls.Config) {
	s.client.Transport.(*http.Transport).TLSClientConfig = config
}

// Close closes the connections that are not in use.
func (s *Server) Close() { s.client.CloseIdleConnections() }

func (s *Server) postJSON(ctx context.Context, path, token string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return s.post(ctx, path, token, "application/json", func() []byte { return body }, out)
}

// post tries for a minute, as long as the server might yet take the request.
func (s *Server) post(ctx context.Context, path, token, contentType string, body func() []byte, out any) error {
	answer, err := backoff.Retry(ctx, func() ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(body()))
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		request.Header.Set("Authorization", "Bearer "+token)
		request.Header.Set("Content-Type", contentType)
		return s.attempt(request)
	}, backoff.WithMaxElapsedTime(time.Minute), backoff.WithNotify(func(error, time.Duration) { s.Retries.Add(1) }))
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

func (s *Server) attempt(request *http.Request) ([]byte, error) {
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	err = fmt.Errorf("%s: %s: %s", request.URL.Path, response.Status, bytes.TrimSpace(answer))
	if response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusTooManyRequests {
		return nil, backoff.Permanent(err)
	}
	return nil, err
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
