package rest

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// The page of docs is drawn here, with no script, because the usual viewers are
// megabytes of JavaScript and clusters are often cut off from the internet.
var (
	//go:embed docs.html
	docsTemplate string
	//go:embed docs.css
	docsStyle []byte
)

type docsSection struct {
	Tag        string
	Operations []*huma.Operation
}

// docsType is a schema in a few words, such as "list of" and a link to Job.
type docsType struct{ Words, Link string }

func (s *API) docsPage() ([]byte, error) {
	page, err := template.New("docs").Funcs(template.FuncMap{
		"typeOf": typeOf, "limits": limitsOf, "contains": slices.Contains[[]string], "paragraphs": func(text string) []string { return strings.Split(text, "\n\n") },
	}).Parse(docsTemplate)
	if err != nil {
		return nil, err
	}
	spec := s.huma.OpenAPI()
	var html bytes.Buffer
	err = page.Execute(&html, map[string]any{"Info": spec.Info, "Sections": sectionsOf(spec), "Schemas": spec.Components.Schemas.Map()})
	return html.Bytes(), err
}

func sectionsOf(spec *huma.OpenAPI) []docsSection {
	byTag := map[string][]*huma.Operation{}
	for _, route := range slices.Sorted(maps.Keys(spec.Paths)) {
		item := spec.Paths[route]
		for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
			if op != nil {
				tag := cmp.Or(strings.Join(op.Tags, ", "), "Other")
				byTag[tag] = append(byTag[tag], op)
			}
		}
	}
	var sections []docsSection
	for _, tag := range slices.Sorted(maps.Keys(byTag)) {
		sections = append(sections, docsSection{tag, byTag[tag]})
	}
	// What most people come for goes first.
	first := []string{"History", "Output", "Ranks", "Diagnosis", "Jobs"}
	slices.SortStableFunc(sections, func(a, b docsSection) int { return slices.Index(first, b.Tag) - slices.Index(first, a.Tag) })
	return sections
}

func typeOf(schema *huma.Schema) docsType {
	within := func(words string, inner *huma.Schema) docsType {
		t := typeOf(inner)
		return docsType{words + t.Words, t.Link}
	}
	if schema == nil {
		return docsType{Words: "anything"}
	}
	if values, ok := schema.AdditionalProperties.(*huma.Schema); ok {
		return within("map of ", values)
	}
	switch {
	case schema.Ref != "":
		return docsType{Link: path.Base(schema.Ref)}
	case schema.Type == huma.TypeArray:
		return within("list of ", schema.Items)
	case schema.Type == huma.TypeString:
		return docsType{Words: cmp.Or(schema.ContentEncoding, schema.Format, schema.Type)}
	default:
		return docsType{Words: cmp.Or(schema.Type, "anything")}
	}
}

// limitsOf says which values a schema takes, and its default.
func limitsOf(schema *huma.Schema) string {
	var limits []string
	if len(schema.Enum) > 0 {
		words := strings.Trim(fmt.Sprint(schema.Enum), "[]")
		limits = append(limits, "One of "+strings.ReplaceAll(words, " ", ", ")+".")
	}
	if schema.Maximum != nil {
		limits = append(limits, fmt.Sprintf("At most %.0f.", *schema.Maximum))
	}
	if schema.MaxItems != nil {
		limits = append(limits, fmt.Sprintf("At most %d items.", *schema.MaxItems))
	}
	if schema.Default != nil {
		limits = append(limits, fmt.Sprintf("Default %v.", schema.Default))
	}
	return strings.Join(limits, " ")
}
