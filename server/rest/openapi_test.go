package rest

import (
	"bytes"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/server/auth"
)

const committed = "../../docs/openapi.json"

var update = flag.Bool("update", false, "rewrite "+committed)

func mounted() *API {
	s := New(&auth.Authenticator{}, nil, nil, nil, "", nil)
	s.Mount(chi.NewRouter())
	return s
}

func TestCommittedDescriptionMatchesTheCode(t *testing.T) {
	want, err := mounted().Description()
	if err == nil && *update {
		err = os.WriteFile(committed, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(committed); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v): run go generate ./server/rest", committed, err)
	}
}

func TestDocsPageHasEveryOperationAndNeedsNothingFromOutside(t *testing.T) {
	s := mounted()
	html, err := s.docsPage()
	if err != nil {
		t.Fatal(err)
	}
	page := string(html)
	for path := range s.huma.OpenAPI().Paths {
		if !strings.Contains(page, "</b> "+path+"</p>") {
			t.Errorf("%s is not on the page", path)
		}
	}
	for _, link := range regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		anchor, inPage := strings.CutPrefix(link[1], "#")
		if inPage && !strings.Contains(page, `id="`+anchor+`"`) {
			t.Errorf("the link %s leads nowhere", link[1])
		}
		if strings.HasPrefix(link[1], "/") || strings.Contains(link[1], ":") {
			t.Errorf("the link %s would not work offline or under a prefix", link[1])
		}
	}
}
