// Package layout_test holds the rules on what may import what, so that data
// flows one way: from the probe, through the server, to the page.
package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

const module = "github.com/rankwatch/rankwatch/"

// rules name a tree of packages and what it must not depend on, even through others.
var rules = []struct {
	tree   string
	banned []string
	except []string
	why    string
}{
	{
		tree: "collectors", banned: []string{"server", "web", "cli", "migrations", "github.com/jackc"},
		why: "compute nodes hold no server code and no way into the database",
	},
	{tree: "client", banned: []string{"server/ingest", "cli"}, why: "a client shares only the API's types with the server"},
	{
		tree: "internal/wire", banned: []string{"collectors", "client", "net/http"}, except: []string{"internal/rankset"},
		why: "both ends import the wire types",
	},
	{
		tree: "server/diagnose", banned: []string{"server", "client", "github.com/jackc", "net/http", "os/exec"}, except: []string{"server/stacktree"},
		why: "a diagnosis is pure",
	},
	{tree: "server/ingest", banned: []string{"server/judge", "server/rest", "server/feed", "server/notify", "web"}, why: "ingest only writes"},
	{tree: "server/judge", banned: []string{"server/ingest", "server/rest", "server/feed", "server/notify", "web"}, why: "the judge reads Postgres, and writes to it"},
	{tree: "server/rest", banned: []string{"server/ingest", "cli"}, why: "readers learn of heartbeats through Postgres"},
	{tree: "web", banned: []string{"server/ingest", "cli"}, why: "readers learn of heartbeats through Postgres"},
	{tree: "cli", banned: []string{"e2e", "bench", "testing"}, why: "test code stays out of the binary"},
}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

func TestImports(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir = rig.Path()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules {
		applied := false
		for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
			fields := strings.Fields(line)
			if !within(fields[0], rule.tree) || strings.HasSuffix(fields[0], "test") {
				continue
			}
			applied = true
			for _, dep := range fields[1:] {
				if within(dep, rule.banned...) && !within(dep, rule.tree) && !within(dep, rule.except...) {
					t.Errorf("%s depends on %s, but %s", fields[0], dep, rule.why)
				}
			}
		}
		if !applied {
			t.Errorf("there is no package under %s", rule.tree)
		}
	}
}
