package rest

import (
	"context"
	"encoding/json"
	"io"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/negotiation"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

const csvType = "text/csv"

func (s *API) mountUsage() {
	op := get("Usage", "get-usage", "/usage", "Add up what jobs have cost",
		"Of the jobs that the caller may see, with those that run and those that retention has deleted.")
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{
		jsonType: {Schema: s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[api.Usage](), true, "")},
		csvType:  {Schema: &huma.Schema{Type: huma.TypeString}},
	}}}
	register(s, auth.ReadJobs, op, s.getUsage)
}

type getUsageInput struct {
	By     string `query:"by" enum:"user,account,partition,program,month" default:"user"`
	Accept string `header:"Accept" doc:"application/json or text/csv."`
	Scope
}

func (s *API) getUsage(ctx context.Context, in *getUsageInput) (*huma.StreamResponse, error) {
	usage, err := s.read.Usage(ctx, auth.From(ctx), in.By, in.filter())
	if negotiation.SelectQValueFast(in.Accept, []string{jsonType, csvType}) == csvType {
		return s.stream(csvType+"; charset=utf-8", nil, usage.WriteCSV), err
	}
	return s.stream(jsonType, nil, func(w io.Writer) error { return json.NewEncoder(w).Encode(usage) }), err
}
