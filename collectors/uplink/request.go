package uplink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxAnswerBytes = 16 << 20

// Request is one request to the server.
type Request struct {
	Method      string
	Path        string // with any query
	ContentType string
	Body        []byte
}

// Refusal is an answer other than 2xx.
type Refusal struct {
	Path       string
	Status     int
	Detail     string
	RetryAfter time.Duration // zero if the server did not say
}

func (r *Refusal) Error() string {
	text := fmt.Sprintf("the server answered %d %s", r.Status, http.StatusText(r.Status))
	if r.Detail != "" {
		text += ": " + r.Detail
	}
	return text
}

// Status is the HTTP status of a refusal, or 0 for any other error.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Status
	}
	return 0
}

func (l *Link) exchange(ctx context.Context, authorization string, r Request) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, l.server.URL+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, fmt.Errorf("make a request for %s: %w", r.Path, err)
	}
	request.Header.Set("Authorization", authorization)
	if r.ContentType != "" {
		request.Header.Set("Content-Type", r.ContentType)
	}
	response, err := l.server.HTTP.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the route, which tells a user nothing
	}
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w", l.server.URL, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("read the answer of %s: %w", l.server.URL, err)
	}
	if response.StatusCode/100 != 2 {
		return nil, refusalOf(r.Path, response, body)
	}
	return body, nil
}

func refusalOf(path string, response *http.Response, body []byte) *Refusal {
	var problem struct {
		Detail string `json:"detail"`
	}
	_ = json.Unmarshal(body, &problem) // a proxy's error page has no detail
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return &Refusal{
		Path:       path,
		Status:     response.StatusCode,
		Detail:     strings.Join(strings.Fields(problem.Detail), " "),
		RetryAfter: time.Duration(seconds) * time.Second,
	}
}
