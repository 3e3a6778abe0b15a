// Package client is the Go client of rankwatch's REST API.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client/endpoint"
	"github.com/rankwatch/rankwatch/internal/httpclient"
)

// patience bounds a call whose context does not, so that a server that has
// stopped answering does not hold up an epilog.
const patience = time.Minute

// Client talks to one server.
type Client struct {
	Endpoint endpoint.Endpoint
}

// New returns a client of an endpoint that endpoint.Resolve or Connect returned.
func New(e endpoint.Endpoint) *Client { return &Client{Endpoint: e} }

// Error is an answer that is not a success.
type Error = api.Problem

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
	if authorization, err := httpclient.Authorization(ctx, c.Endpoint); err == nil {
		header.Set("Authorization", authorization)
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
	answer, err := c.Open(ctx, method, api.Root+path, httpclient.JSON, body)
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
	request := httpclient.Request{Method: method, Path: path, Accept: accept, Body: body}
	if body != nil {
		request.ContentType = httpclient.JSON
	}
	answer, err := httpclient.Open(ctx, c.Endpoint, c.Header(ctx).Get("Authorization"), request)
	if problem, ok := errors.AsType[*Error](err); ok {
		return nil, c.advise(problem)
	}
	return answer, err
}

// ReadError turns an answer that is not a success into an *Error.
func (c *Client) ReadError(response *http.Response) error {
	return c.advise(httpclient.ReadProblem(response))
}

// advise adds what the server cannot know of the caller's settings.
func (c *Client) advise(problem *Error) error {
	if problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %d %s", c.Endpoint.URL, problem.Status, http.StatusText(problem.Status))
		if problem.Status == http.StatusBadRequest && strings.HasPrefix(c.Endpoint.URL, "http://") {
			problem.Detail += "; if it serves HTTPS, use the settings that it printed at its start"
		}
	}
	if problem.Status == http.StatusUnauthorized && c.Endpoint.Token == "" {
		advice := fmt.Sprintf("%s needs a token: set %s", c.Endpoint.URL, endpoint.TokenVariable)
		if strings.Contains(problem.Detail, "MUNGE") {
			advice += " (" + problem.Detail + ")"
		}
		problem.Detail = advice
	}
	return problem
}
