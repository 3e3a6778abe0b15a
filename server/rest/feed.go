package rest

import (
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/feed"
)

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
