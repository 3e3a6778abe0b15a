package stacks

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// sight is what `attach --json` prints.
type sight struct {
	Found, Size int
	Verdict     api.Verdict
	Stacks      *stacktree.Tree
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

// inCalls lists the ranks of a tree by the MPI call that they are in.
func inCalls(tree *stacktree.Tree) map[string]string {
	sets := map[string]rankset.Set{}
	var visit func([]*stacktree.Branch)
	visit = func(branches []*stacktree.Branch) {
		for _, b := range branches {
			if b.Call != "" {
				sets[b.Call] = sets[b.Call].Union(b.Ranks)
			}
			visit(b.Children)
		}
	}
	visit(tree.Branches)
	calls := map[string]string{}
	for call, ranks := range sets {
		calls[call] = ranks.String()
	}
	return calls
}

// takeStacks uses the API, where an id cannot be taken for a scheduler's.
func takeStacks(t testing.TB, s *rig.Server, jobID int64) (tree *stacktree.Tree) {
	t.Helper()
	c := client.New(endpoint.Endpoint{URL: s.URL, Token: s.Token, HTTP: http.DefaultClient})
	if err := c.Do(t.Context(), http.MethodPost, fmt.Sprintf("/jobs/%d/stacks", jobID), nil, &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

// startUnwatched launches a program without rankwatch, and waits until all its
// ranks have loaded MPI. It returns their pids by rank.
func startUnwatched(t testing.TB, mpi rig.MPI, size int, program ...string) (*rig.Process, []int) {
	t.Helper()
	launcher := rig.Start(t, traceableEnv(t), mpi.Launch(size, program...)...)
	pids := make([]int, size)
	rig.Eventually(t, "the ranks to start", func() (bool, any) {
		found := 0
		for _, pid := range launcher.Descendants() {
			if rank, ok := rankOf(pid); ok {
				pids[rank] = pid
				found++
			}
		}
		return found == size, launcher.Stderr()
	})
	return launcher, pids
}

// traceableEnv lets an ordinary user's test trace its own ranks under Yama.
func traceableEnv(t testing.TB) []string {
	t.Helper()
	library := filepath.Join(t.TempDir(), "traceable.so")
	if out, err := exec.Command("cc", "-shared", "-fPIC", "testdata/traceable.c", "-o", library).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return append(rig.CleanEnv(t), "LD_PRELOAD="+library)
}

func procFile(pid int, name string) string { return filepath.Join("/proc", strconv.Itoa(pid), name) }

func rankOf(pid int) (int, bool) {
	environ, _ := os.ReadFile(procFile(pid, "environ"))
	maps, _ := os.ReadFile(procFile(pid, "maps"))
	for variable := range strings.SplitSeq(string(environ), "\x00") {
		if name, value, _ := strings.Cut(variable, "="); name == "OMPI_COMM_WORLD_RANK" || name == "PMI_RANK" {
			rank, err := strconv.Atoi(value)
			return rank, err == nil && strings.Contains(string(maps), "/libmpi")
		}
	}
	return 0, false
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
