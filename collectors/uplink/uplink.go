// Package uplink is a job's connection to the server. It proves the user once,
// with a token or with MUNGE, and from then on uses the token that the server
// gave for this job alone.
package uplink

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/httpclient"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Request is one request to the server.
type Request = httpclient.Request

func post(path, contentType string, body []byte) Request {
	return Request{Method: http.MethodPost, Path: path, ContentType: contentType, Body: body}
}

// Link talks to the server for one job. It is safe for concurrent use, and
// sets no time limits: contexts do.
type Link struct {
	server  endpoint.Endpoint
	hello   wire.Hello
	created time.Time

	// turn holds the welcome, and is empty while a goroutine is saying hello.
	turn chan wire.Welcome
}

// New returns a link that says hello when it is first used.
func New(server endpoint.Endpoint, hello wire.Hello) *Link {
	l := &Link{server: server, hello: hello, created: time.Now(), turn: make(chan wire.Welcome, 1)}
	l.turn <- wire.Welcome{}
	return l
}

// Hello opens the job, unless that has been done.
func (l *Link) Hello(ctx context.Context) (wire.Welcome, error) { return l.welcome(ctx, "") }

// welcome says hello if there is no job token yet, or only the refused one.
func (l *Link) welcome(ctx context.Context, refused string) (welcome wire.Welcome, err error) {
	select {
	case welcome = <-l.turn:
	case <-ctx.Done():
		return wire.Welcome{}, ctx.Err()
	}
	defer func() { l.turn <- welcome }()
	if welcome.Token != refused {
		return welcome, nil
	}
	return l.greet(ctx)
}

func (l *Link) greet(ctx context.Context) (wire.Welcome, error) {
	authorization, err := httpclient.Authorization(ctx, l.server)
	if err != nil {
		return wire.Welcome{}, err
	}
	hello := l.hello
	hello.Job.Age += time.Since(l.created)
	body, _ := json.Marshal(hello) // it has only text and numbers
	answer, err := httpclient.Exchange(ctx, l.server, authorization, post(wire.PathHello, httpclient.JSON, body))
	if err != nil {
		return wire.Welcome{}, err
	}
	var welcome wire.Welcome
	if json.Unmarshal(answer, &welcome) != nil || welcome.Token == "" {
		return wire.Welcome{}, fmt.Errorf("%s does not answer as a rankwatch server does", l.server.URL)
	}
	return welcome, nil
}

// Do makes a request with the job's token, and returns the body of the answer.
// An answer other than 2xx is a *api.Problem.
func (l *Link) Do(ctx context.Context, request Request) ([]byte, error) {
	welcome, err := l.Hello(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := httpclient.Exchange(ctx, l.server, "Bearer "+welcome.Token, request)
	if httpclient.Status(err) != http.StatusUnauthorized {
		return answer, err
	}
	if welcome, err = l.welcome(ctx, welcome.Token); err != nil {
		return nil, err
	}
	return httpclient.Exchange(ctx, l.server, "Bearer "+welcome.Token, request)
}

// Ask is Do for an answer in JSON.
func (l *Link) Ask(ctx context.Context, request Request, answer any) error {
	body, err := l.Do(ctx, request)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, answer); err != nil {
		return fmt.Errorf("read the answer to %s: %w", request.Path, err)
	}
	return nil
}

// SendBatch posts a batch that wire.EncodeBatch made.
func (l *Link) SendBatch(ctx context.Context, encoded []byte) (ack wire.Ack, err error) {
	err = l.Ask(ctx, post(wire.PathBatch, wire.ContentType, encoded), &ack)
	return ack, err
}

// End says how the command under watch finished.
func (l *Link) End(ctx context.Context, end wire.End) error {
	body, _ := json.Marshal(end) // it has only text and numbers
	_, err := l.Do(ctx, post(wire.PathEnd, httpclient.JSON, body))
	return err
}
