// Package layout_test holds the rules of docs/contributing/architecture.md: what may import
// what, and who writes each table.
package layout_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

const module = "github.com/rankwatch/rankwatch/"

// imports says what each package, and those below it that have no line, may import of
// ours, beside one another, api and internal. "pgx" is the database driver.
var imports = map[string]string{
	"api":      "",
	"internal": "",
	"client":   "",

	"collectors":           "",
	"collectors/identity":  "",
	"collectors/scheduler": "collectors/identity",

	"migrations":      "",
	"server/loop":     "",
	"server/share":    "",
	"server/problem":  "",
	"server/postgres": "pgx migrations server/loop",
	"server/events":   "pgx server/postgres",
	"server/auth":     "pgx server/loop server/postgres server/problem",

	// These are pure.
	"server/stacktree":  "",
	"server/profile":    "",
	"server/diagnose":   "server/stacktree",
	"server/explain":    "server/diagnose",
	"server/efficiency": "server/diagnose",
	"server/suspects":   "",

	// These store what collectors send.
	"server/output": "pgx server/postgres",
	"server/frames": "pgx server/diagnose server/postgres",
	"server/jobs":   "pgx collectors/scheduler/all server/events server/output server/postgres",
	"server/ingest": "pgx server/auth server/frames server/jobs server/loop server/output server/problem server/share",
	"server/stacks": "pgx server/auth server/diagnose server/frames server/loop server/postgres server/problem server/stacktree",

	// These decide, and act.
	"server/views": "pgx collectors/scheduler/all server/diagnose server/explain server/frames server/jobs server/postgres server/problem " +
		"server/stacks server/stacktree",
	"server/judge": "pgx server/diagnose server/efficiency server/events server/explain server/frames server/jobs server/loop server/output server/postgres " +
		"server/problem server/stacktree server/views",
	"server/policy":    "pgx server/events server/jobs server/loop server/postgres server/problem server/views",
	"server/notify":    "pgx server/events server/jobs server/loop server/postgres",
	"server/notice":    "pgx server/loop",
	"server/metrics":   "pgx server/auth",
	"server/retention": "pgx server/events server/frames server/jobs server/judge server/loop server/output server/policy server/postgres server/stacks",

	// A person's request goes through one of these two.
	"server/read": "pgx collectors/scheduler/all server/auth server/diagnose server/efficiency server/events server/frames server/jobs server/output " +
		"server/postgres server/problem server/profile server/stacks server/stacktree server/suspects server/views",
	"server/act": "pgx server/auth server/jobs server/judge server/output server/policy server/read server/retention server/stacks server/stacktree",

	// These only present. With no driver, what they import of the stores is types.
	"server/feed": "server/auth server/events server/loop server/postgres server/problem server/read server/share",
	"server/rest": "collectors/scheduler/all server/act server/auth server/events server/feed server/notify server/output server/problem " +
		"server/read server/stacktree",
	"web": "collectors/scheduler/all server/act server/auth server/diagnose server/frames server/output server/problem server/profile server/share " +
		"server/read server/stacktree",

	// These wire the rest together.
	"server": "pgx collectors/poll web",
	"cli":    "client collectors server web/report",
}

func within(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }

// list has the packages of the product, each with a field of `go list`.
func list(t *testing.T, field string) map[string][]string {
	cmd := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`,
		"./api/...", "./cli/...", "./client/...", "./collectors/...", "./internal/...", "./migrations/...", "./server/...", "./web/...")
	cmd.Dir = rig.Path()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if name := strings.TrimPrefix(fields[0], module); !strings.HasSuffix(name, "test") {
			packages[name] = fields[1:]
		}
	}
	return packages
}

func TestImportsAreThoseListed(t *testing.T) {
	used := map[[2]string]bool{}
	for pkg, imported := range list(t, "Imports") {
		tree := pkg
		for _, listed := imports[tree]; !listed; _, listed = imports[tree] {
			if tree = path.Dir(tree); tree == "server" || tree == "." {
				t.Fatalf("%s has no line in the table", pkg)
			}
		}
		allowed := strings.Fields(imports[tree])
		for _, dep := range imported {
			dep, ours := strings.CutPrefix(dep, module)
			if strings.HasPrefix(dep, "github.com/jackc/") || dep == "database/sql" {
				dep, ours = "pgx", true
			}
			i := slices.IndexFunc(allowed, func(tree string) bool { return within(dep, tree) })
			switch {
			case strings.HasSuffix(dep, "test") || dep == "testing":
				t.Errorf("%s imports %s, which is for tests", pkg, dep)
			case i >= 0:
				used[[2]string{tree, allowed[i]}] = true
			case ours && !within(dep, tree) && dep != "api" && !within(dep, "internal"):
				t.Errorf("%s may not import %s", pkg, dep)
			}
		}
	}
	for tree, allowed := range imports {
		for dep := range strings.FieldsSeq(allowed) {
			if !used[[2]string{tree, dep}] {
				t.Errorf("%s no longer imports %s; take it off the list", tree, dep)
			}
		}
	}
}

func TestPurePackagesReachNothingOutside(t *testing.T) {
	imported := list(t, "Imports")
	for _, pkg := range []string{"api", "internal/wire", "server/diagnose", "server/explain", "server/stacktree", "server/profile"} {
		if len(imported[pkg]) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
		for _, dep := range imported[pkg] {
			if within(dep, "os") || dep == "net" || dep == "syscall" || dep == "net/http" && pkg != "api" {
				t.Errorf("%s imports %s", pkg, dep)
			}
		}
	}
}
