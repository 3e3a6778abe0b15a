package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/negotiation"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/read"
)

const (
	jsonType = "application/json"
	textType = "text/plain"

	// IncompleteHeader says of one rank's bytes whether their tail may be missing.
	IncompleteHeader = "Rankwatch-Incomplete"
)

type getOutputInput struct {
	Streams
	Accept string `header:"Accept" doc:"application/json or text/plain."`
	Newest bool   `query:"newest" doc:"With no cursor, give the last page in place of the first."`
	Paging
}

// outputResponses is written out because huma describes one form of answer at most.
func (s *API) outputResponses() map[string]*huma.Response {
	schemas := s.huma.OpenAPI().Components.Schemas
	return map[string]*huma.Response{
		"200": {
			Description: "OK",
			Headers: map[string]*huma.Param{IncompleteHeader: {
				Description: "With one rank's bytes: whether their tail may be missing, as after a SIGKILL.",
				Schema:      &huma.Schema{Type: huma.TypeBoolean},
			}},
			Content: map[string]*huma.MediaType{
				jsonType: {Schema: schemas.Schema(reflect.TypeFor[api.OutputPage](), true, "")},
				textType: {Schema: &huma.Schema{Type: huma.TypeString}},
			},
		},
	}
}

func (s *API) getOutput(ctx context.Context, sel *read.Selection, in getOutputInput) (*huma.StreamResponse, error) {
	const plain = textType + "; charset=utf-8"
	asText := negotiation.SelectQValueFast(in.Accept, []string{jsonType, textType}) == textType
	if asText && in.Rank >= 0 {
		in.Stream = cmp.Or(in.Stream, "stdout")
	}
	out, err := in.of(ctx, sel)
	switch {
	case err != nil:
		return nil, err
	case !asText:
		page, err := outputPage(ctx, out, in)
		page.LaunchID = sel.Launch.ID
		return s.stream(jsonType, nil, func(w io.Writer) error { return json.NewEncoder(w).Encode(page) }), err
	case out.Removed != "":
		return nil, api.Refuse(http.StatusGone, "%s", out.Removed)
	case in.Rank < 0:
		return s.stream(plain, nil, func(w io.Writer) error { return out.WriteLines(ctx, w) }), nil
	}
	incomplete, err := out.Incomplete(ctx)
	headers := map[string]string{IncompleteHeader: strconv.FormatBool(incomplete)}
	return s.stream(plain, headers, func(w io.Writer) error { return out.WriteBytes(ctx, w) }), err
}

// stream answers with what write writes. If that fails the connection is cut, so
// that a part is never taken for the whole.
func (s *API) stream(contentType string, headers map[string]string, write func(io.Writer) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		ctx.SetHeader("Content-Type", contentType)
		ctx.SetHeader("Content-Security-Policy", "sandbox; default-src 'none'")
		for name, value := range headers {
			ctx.SetHeader(name, value)
		}
		if err := write(ctx.BodyWriter()); err != nil {
			if ctx.Context().Err() == nil {
				s.log.Warn("output was cut short", "error", err)
			}
			panic(http.ErrAbortHandler)
		}
	}}
}
