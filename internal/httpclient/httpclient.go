// Package httpclient makes requests to the server, for clients and collectors
// alike: it proves the user, and turns a refusal into an *api.Problem. It sets no
// time limits: contexts do.
package httpclient

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/munge"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// JSON is the media type of most requests.
const JSON = "application/json"

const (
	maxProblem = 64 << 10
	maxAnswer  = 16 << 20
)

// Request is one request to the server.
type Request struct {
	Method      string
	Path        string // with any query
	Accept      string
	ContentType string
	Body        []byte
}

// Authorization returns the header's value that proves the user: the token, or
// else a MUNGE credential, which is good for one request.
func Authorization(ctx context.Context, server endpoint.Endpoint) (string, error) {
	if server.Token != "" {
		return "Bearer " + server.Token, nil
	}
	socket := os.Getenv(munge.SocketVariable)
	if !munge.Installed(socket) {
		return "", errors.New("there is no token and no MUNGE: set " + endpoint.TokenVariable)
	}
	credential, err := munge.Encode(ctx, socket, server.Audience())
	if err != nil {
		return "", fmt.Errorf("%s is not set, and %w", endpoint.TokenVariable, err)
	}
	return wire.MungeScheme + " " + credential, nil
}

// Open sends a request, and returns the body of a successful answer. Any other
// answer is an *api.Problem, as ReadProblem gives it.
func Open(ctx context.Context, server endpoint.Endpoint, authorization string, r Request) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, server.URL+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, fmt.Errorf("make a request for %s: %w", r.Path, err)
	}
	for name, value := range map[string]string{"Authorization": authorization, "Accept": r.Accept, "Content-Type": r.ContentType} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := server.HTTP.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the route, which tells a user nothing
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; give the --fingerprint that the server printed, or name the site's CA with --ca-file", err)
	}
	if err != nil {
		return nil, fmt.Errorf("reach the server at %s: %w", server.URL, err)
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		problem := ReadProblem(response)
		problem.Path = r.Path
		return nil, problem
	}
	return response.Body, nil
}

// Exchange is Open for a collector. It reads the whole answer, and the text of a
// refusal says that it is the server's, as it may turn up amid a job's output.
func Exchange(ctx context.Context, server endpoint.Endpoint, authorization string, r Request) ([]byte, error) {
	answer, err := Open(ctx, server, authorization, r)
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		detail := strings.Join(strings.Fields(problem.Detail), " ")
		problem.Detail = strings.TrimSuffix(fmt.Sprintf("the server answered %d %s: %s", problem.Status, http.StatusText(problem.Status), detail), ": ")
	}
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	body, err := io.ReadAll(io.LimitReader(answer, maxAnswer))
	if err != nil {
		return nil, fmt.Errorf("read the answer of %s: %w", server.URL, err)
	}
	return body, nil
}

// ReadProblem reads an answer that is not a success. Detail is empty if it gives
// no reason, as a proxy's error page does not.
func ReadProblem(response *http.Response) *api.Problem {
	var body struct {
		Detail string
		Errors []struct{ Location, Message string }
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxProblem)).Decode(&body)
	for _, e := range body.Errors {
		body.Detail += ": " + strings.TrimSpace(e.Location+" "+e.Message)
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return &api.Problem{Status: response.StatusCode, Detail: body.Detail, RetryAfter: time.Duration(seconds) * time.Second}
}

// Status is the HTTP status of a refusal, or 0 for any other error.
func Status(err error) int {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem.Status
	}
	return 0
}
