// Package client is the Go client of rankwatch's REST API.
package client

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/munge"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	maxProblem = 64 << 10
	// patience bounds a call whose context does not, so that a server that has
	// stopped answering does not hold up an epilog.
	patience = time.Minute
)

// Client talks to one server.
type Client struct {
	Endpoint endpoint.Endpoint
}

// New returns a client of a resolved endpoint.
func New(e endpoint.Endpoint) *Client { return &Client{Endpoint: e} }

// Error is an answer that is not a success.
type Error struct {
	Status int
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Transient reports whether a call that failed may work if it is tried again:
// the server was not reached, or was in trouble of its own.
func Transient(err error) bool {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer.Status >= http.StatusInternalServerError
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Header returns the headers that prove who the caller is, for one request.
// With no token it tries MUNGE, and failing that leaves the server to say so.
func (c *Client) Header(ctx context.Context) http.Header {
	header := http.Header{}
	if c.Endpoint.Token != "" {
		header.Set("Authorization", "Bearer "+c.Endpoint.Token)
	} else if credential, err := munge.Encode(ctx, os.Getenv(munge.SocketVariable), c.Endpoint.Audience()); err == nil {
		header.Set("Authorization", wire.MungeScheme+" "+credential)
	}
	return header
}

// Do sends in, unless nil, as JSON to a path under /api/v1, and decodes the
// answer into out, unless nil. An answer that is not a success is an *Error.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return fmt.Errorf("encode a request for %s: %w", path, err)
		}
	}
	answer, err := c.Open(ctx, method, api.Root+path, "application/json", body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if out == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(out); err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.Endpoint.URL+api.Root+path, err)
	}
	return nil
}

// Open sends a request to any path of the server, with a JSON body or none, and
// returns the body of a successful answer.
func (c *Client) Open(ctx context.Context, method, path, accept string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.Endpoint.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("make a request for %s: %w", path, err)
	}
	request.Header = c.Header(ctx)
	request.Header.Set("Accept", accept)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.Endpoint.HTTP.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; give the --fingerprint that the server printed, or name the site's CA with --ca-file", err)
	}
	if err != nil {
		return nil, fmt.Errorf("reach the server at %s: %w", c.Endpoint.URL, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.ReadError(response)
	}
	return response.Body, nil
}

// ReadError turns an answer that is not a success into an *Error.
func (c *Client) ReadError(response *http.Response) error {
	var problem struct {
		Detail string
		Errors []struct{ Location, Message string }
	}
	err := json.NewDecoder(io.LimitReader(response.Body, maxProblem)).Decode(&problem)
	if err != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s", c.Endpoint.URL, response.Status)
	}
	if err != nil && response.StatusCode == http.StatusBadRequest && response.TLS == nil {
		problem.Detail += "; if it serves HTTPS, use the settings that it printed at its start"
	}
	if response.StatusCode == http.StatusUnauthorized && c.Endpoint.Token == "" {
		advice := fmt.Sprintf("%s needs a token: set %s", c.Endpoint.URL, endpoint.TokenVariable)
		if strings.Contains(problem.Detail, "MUNGE") {
			advice += " (" + problem.Detail + ")"
		}
		problem.Detail = advice
	}
	parts := []string{problem.Detail}
	for _, e := range problem.Errors {
		parts = append(parts, strings.TrimSpace(e.Location+" "+e.Message))
	}
	return &Error{Status: response.StatusCode, Detail: strings.Join(parts, ": ")}
}
