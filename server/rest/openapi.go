package rest

import (
	"encoding/json"
	"net/http"
	"path"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/feed"
	"github.com/rankwatch/rankwatch/server/problem"
)

//go:generate go test -run TestCommittedDescription . -update

const introduction = `Finds the rank that holds an MPI job up.

Send a token as "Authorization: Bearer TOKEN". A list returns "next": pass it back as "cursor" until it is empty. ` +
	`An error is an RFC 9457 problem. A query parameter that is not known is an error, so that a mistyped filter never widens a list.`

func newConfig() huma.Config {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	describeAs[rankset.Set, rankSetSchema](schemas)
	describeAs[api.Health, healthSchema](schemas)
	describeAs[api.Kind, kindSchema](schemas)
	describeAs[api.RankState, rankStateSchema](schemas)
	describeAs[wire.JobState, jobStateSchema](schemas)
	// Only a job can have no scheduler, so the type alone does not say which names will do.
	for _, t := range []reflect.Type{reflect.TypeFor[wire.Record](), reflect.TypeFor[wire.Listing]()} {
		name := schemas.Schema(t, false, "").Properties["scheduler"]
		name.Enum = oneOf(all.Names()...).Enum
		name.PrecomputeMessages()
	}
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "rankwatch", Version: "1", Description: introduction},
			// Relative to the description's own address, so it holds under any prefix.
			Servers:  []*huma.Server{{URL: "../.."}},
			Security: []map[string][]string{{"token": {}}},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
		},
		Formats:                      huma.DefaultFormats,
		DefaultFormat:                "application/json",
		RejectUnknownQueryParameters: true,
	}
}

// schemaName puts its package before the name of a type from outside the API's
// core, so that wire.Job and api.Job can both be described.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	switch pkg := path.Base(t.PkgPath()); pkg {
	case ".", "api", "rest", "auth":
		return name
	case "v2":
		return strings.Replace(name, "ErrorModel", "Problem", 1)
	default:
		return strings.ToUpper(pkg[:1]) + pkg[1:] + name
	}
}

func describeAs[Type any, As huma.SchemaProvider](schemas huma.Registry) {
	schemas.RegisterTypeAlias(reflect.TypeFor[Type](), reflect.TypeFor[As]())
}

// These describe types whose own packages know nothing of OpenAPI.
type (
	rankSetSchema   struct{}
	healthSchema    struct{}
	kindSchema      struct{}
	rankStateSchema struct{}
	jobStateSchema  struct{}
)

func (rankSetSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: "rank-set", Examples: []any{"0-63,96"}}
}

func (healthSchema) Schema(huma.Registry) *huma.Schema {
	return oneOf(api.AllHealths()...)
}

func (kindSchema) Schema(huma.Registry) *huma.Schema {
	return oneOf(append([]api.Kind{api.NoTrouble, api.Crash}, api.Troubles()...)...)
}

func (rankStateSchema) Schema(huma.Registry) *huma.Schema {
	var words []string
	for state := api.Missing; state < api.RankStates; state++ {
		words = append(words, state.String())
	}
	return oneOf(words...)
}

func (jobStateSchema) Schema(huma.Registry) *huma.Schema {
	return oneOf(wire.JobStates()...)
}

func oneOf[T ~string](words ...T) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, word := range words {
		schema.Enum = append(schema.Enum, string(word))
	}
	return schema
}

// Description returns the OpenAPI document of a mounted API.
func (s *API) Description() ([]byte, error) {
	text, err := json.MarshalIndent(s.huma.OpenAPI(), "", "  ")
	return append(text, '\n'), err
}

func (s *API) mountDescription() {
	s.describeFeed()
	router := s.router.With(s.auth.Require(auth.ReadJob))
	router.Get(api.Root+"/openapi.json", s.serveOnce("application/openapi+json", s.Description))
	router.Get(api.Root+"/docs", s.serveOnce("text/html; charset=utf-8", s.docsPage))
	router.Get(api.Root+"/docs.css", s.serveOnce("text/css; charset=utf-8", func() ([]byte, error) { return docsStyle, nil }))
}

// serveOnce serves a document that is made when it is first asked for.
func (s *API) serveOnce(contentType string, write func() ([]byte, error)) http.HandlerFunc {
	write = sync.OnceValues(write)
	return func(w http.ResponseWriter, r *http.Request) {
		document, err := write()
		if err != nil {
			problem.Write(w, http.StatusInternalServerError, s.explain(r.Context(), r.URL.Path, err).Error())
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; frame-ancestors 'none'")
		_, _ = w.Write(document) // A failed write means that the client has gone.
	}
}

// describeFeed adds the websocket, which package feed serves, to the description.
func (s *API) describeFeed() {
	query := func(name, description string, schema *huma.Schema) *huma.Param {
		return &huma.Param{Name: name, In: "query", Description: description, Schema: schema}
	}
	text := &huma.Schema{Type: huma.TypeString}
	event := s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[events.Event](), true, "")

	op := operation(http.MethodGet, "Feed", "follow-feed", feed.Path, "Follow events over a websocket",
		"Each message is one event as JSON. Reconnect with the id of the last one as after, on any server, and nothing is missed.")
	op.Extensions = ruleExtensions(auth.ReadJobs)
	op.Parameters = []*huma.Param{
		query("after", "Start after the event with this id. 0 replays all that is kept; left out, it starts now.", &huma.Schema{Type: huma.TypeInteger}),
		query("user", "Only events of this user's jobs.", text),
		query("cluster", "Only those of this cluster.", text),
		query("partition", "Only those of this partition or queue.", text),
		query("severity", "Only those that matter at least this much.", oneOf(events.Info, events.Warning, events.Critical)),
	}
	op.Responses = map[string]*huma.Response{"101": {
		Description: "The websocket is open.",
		Content:     map[string]*huma.MediaType{jsonType: {Schema: event}},
	}}
	s.huma.OpenAPI().AddOperation(&op)
}
