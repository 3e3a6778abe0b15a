package attach

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
)

func TestMessagesSurviveMixingAndLoginNoise(t *testing.T) {
	var a, b bytes.Buffer
	long := bytes.Repeat([]byte("stack"), 1000)
	if writeMessage(&a, "A", message{Node: "n1", Stacks: long}) != nil || writeMessage(&b, "B", message{Node: "n2", Stacks: long}) != nil {
		t.Fatal("cannot write")
	}
	mixed, other := "Welcome to the cluster!", strings.SplitAfter(b.String(), "\n")
	for i, line := range strings.SplitAfter(a.String(), "\n") {
		mixed += line + other[i] + "rankwatch C + not-base64\n"
	}
	var nodes []string
	readMessages(strings.NewReader(mixed), func(m message) {
		if bytes.Equal(m.Stacks, long) {
			nodes = append(nodes, m.Node)
		}
	})
	if !slices.Equal(nodes, []string{"n1", "n2"}) {
		t.Errorf("got whole messages from %q", nodes)
	}
}

func TestNodesOfALauncher(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "hosts"), []byte("# all\nn1 slots=4\n\nn2:4\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for options, want := range map[string]string{
		"--oversubscribe -n 8 --mca btl tcp -H n1:4,n2:4 app": "n1 n2",
		"-genv A b -f hosts -n 8 app":                         "n1 n2",
		"-n 8 app -f hosts":                                   "",
	} {
		if got := strings.Join(nodesInOptions(strings.Fields(options), folder), " "); got != want {
			t.Errorf("%s: got %q, want %q", options, got, want)
		}
	}
	if got := destination(strings.Fields("-x -p 22 ann@n2 orted -mca x")); got != "n2" {
		t.Errorf("ssh goes to %q", got)
	}
}

func TestShortAndFullNamesAreOneNode(t *testing.T) {
	var target Target
	target.AddNodes([]string{"n1.cluster.test", "N1", "n10", "-oProxyCommand=x", "", "n10.cluster.test"})
	if want := []string{"n1.cluster.test", "n10"}; !slices.Equal(target.Nodes, want) {
		t.Errorf("got %q", target.Nodes)
	}
}

func TestTheNextRouteIsTriedAndFailuresAreNamed(t *testing.T) {
	var answer bytes.Buffer
	if err := writeMessage(&answer, "A", message{Node: "n1.cluster.test", Asked: "n1"}); err != nil {
		t.Fatal(err)
	}
	refuses := scheduler.ByShell([]string{"sh", "-c", `echo "no slot on $0" >&2; exit 1`}, nil)
	reachesOne := scheduler.ByShell([]string{"sh", "-c", `[ "$1" = n1 ] || exit 255; echo "$0"; cat`, answer.String()}, nil)
	session := Open(t.Context(), Target{Nodes: []string{"n1", "n2"}, routes: []scheduler.Route{refuses, reachesOne}}, "rankwatch")
	if got, want := session.Unreached(), []string{"cannot reach n2: sh: no slot on n2", "cannot reach n2: sh: exit status 255"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if session.Over() {
		t.Error("the agent has left early")
	}
	session.Close()
}
