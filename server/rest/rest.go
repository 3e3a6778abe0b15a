// Package rest is the REST API. Each operation is a Go function whose input and
// output types are also its OpenAPI description, and is registered with the
// rule that says who may call it.
package rest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/act"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/notify"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
)

// API serves the operations.
type API struct {
	auth     *auth.Authenticator
	read     *read.Reader
	act      *act.Actor
	notifier *notify.Notifier
	linkBase string
	log      *slog.Logger

	router chi.Router
	huma   huma.API
}

// New returns an API that is ready to be mounted.
func New(guard *auth.Authenticator, reader *read.Reader, actor *act.Actor, notifier *notify.Notifier, linkBase string, log *slog.Logger) *API {
	return &API{auth: guard, read: reader, act: actor, notifier: notifier, linkBase: linkBase, log: log}
}

// Mount adds the operations, their description and its page to the server's router.
func (s *API) Mount(router chi.Router) {
	s.router = router
	s.huma = huma.NewAPI(newConfig(), adapter{s})
	s.mountJobs()
	s.mountLaunches()
	s.mountRanks()
	s.mountOutput()
	s.mountHistory()
	s.mountStacks()
	s.mountIncidents()
	s.mountNodes()
	s.mountUsage()
	s.mountScheduler()
	s.mountTokens()
	s.mountDescription()
	router.MethodNotAllowed(s.noSuchRoute)
	router.With(s.auth.Require(auth.ReadJob)).Get(anyOtherPath, s.noSuchRoute)
}

// anyOtherPath keeps a program's mistake from being answered with a web page.
const anyOtherPath = "/api/*"

func (s *API) noSuchRoute(w http.ResponseWriter, r *http.Request) {
	status := http.StatusNotFound
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if pattern := s.router.Find(chi.NewRouteContext(), method, r.URL.Path); pattern != "" && pattern != anyOtherPath {
			w.Header().Add("Allow", method)
			status = http.StatusMethodNotAllowed
		}
	}
	problem.Write(w, status, fmt.Sprintf("there is no %s %s; %s/docs lists what there is", r.Method, r.URL.Path, api.Root))
}

const ruleKey = "x-rule"

func ruleExtensions(rule auth.Rule) map[string]any {
	return map[string]any{ruleKey: rule, "x-roles": rule.Roles()}
}

// register adds an operation under Root, for those whom the rule allows. An error
// that is no problem of the caller's is logged, and kept from them.
func register[I, O any](s *API, rule auth.Rule, op huma.Operation, handler func(context.Context, *I) (*O, error)) {
	op.Path = api.Root + op.Path
	op.Extensions = ruleExtensions(rule)
	huma.Register(s.huma, op, func(ctx context.Context, in *I) (out *O, err error) {
		if paged, ok := any(in).(interface{ readCursor() error }); ok {
			err = paged.readCursor()
		}
		if scoped, ok := any(in).(interface{ readPeriod() error }); ok && err == nil {
			err = scoped.readPeriod()
		}
		if err == nil {
			out, err = handler(ctx, in)
		}
		if err != nil {
			return nil, s.explain(ctx, op.OperationID, err)
		}
		return out, nil
	})
}

// answer registers an operation whose answer is all body.
func answer[I, O any](s *API, rule auth.Rule, op huma.Operation, handler func(context.Context, *I) (O, error)) {
	register(s, rule, op, func(ctx context.Context, in *I) (*struct{ Body O }, error) {
		body, err := handler(ctx, in)
		return &struct{ Body O }{body}, err
	})
}

func (s *API) explain(ctx context.Context, operation string, err error) error {
	if refusal := problem.Of(err); refusal != nil {
		return huma.NewError(refusal.Status, refusal.Detail)
	}
	if ctx.Err() == nil {
		s.log.Error("request failed", "operation", operation, "error", err)
	}
	return huma.Error500InternalServerError("the server could not answer; its log says why")
}

func invalid(format string, args ...any) error {
	return api.Refuse(http.StatusUnprocessableEntity, format, args...)
}

// adapter mounts each of huma's operations behind its rule.
type adapter struct{ api *API }

func (a adapter) Handle(op *huma.Operation, handler func(huma.Context)) {
	rule, _ := op.Extensions[ruleKey].(auth.Rule) // With none, CheckRoutes stops the server.
	a.api.router.With(a.api.auth.Require(rule)).MethodFunc(op.Method, op.Path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		handler(humachi.NewContext(op, r, w))
	})
}

func (a adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.api.router.ServeHTTP(w, r) }

func get(tag, id, path, summary, description string) huma.Operation {
	return operation(http.MethodGet, tag, id, path, summary, description)
}

func post(tag, id, path, summary, description string) huma.Operation {
	return operation(http.MethodPost, tag, id, path, summary, description)
}

func operation(method, tag, id, path, summary, description string) huma.Operation {
	return huma.Operation{Method: method, Tags: []string{tag}, OperationID: id, Path: path, Summary: summary, Description: description}
}
