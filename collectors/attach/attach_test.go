package attach

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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

func TestQuotedWordsReachARemoteShellUnchanged(t *testing.T) {
	out, err := exec.Command("sh", "-c", quote([]string{"printf", "%s|", "a b", "it's", "$HOME;x"})).Output()
	if want := "a b|it's|$HOME;x|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestHostsOfALauncher(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "hosts"), []byte("# all\nn1 slots=4\n\nn2:4\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for options, want := range map[string]string{
		"--oversubscribe -n 8 --mca btl tcp -H n1:4,n2:4 app": "n1 n2",
		"-genv A b -f hosts -n 8 app":                         "n1 n2",
		"-n 8 app -f hosts":                                   "",
	} {
		if got := strings.Join(hostsInOptions(strings.Fields(options), folder), " "); got != want {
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

func TestNodesOfAGridEngineJob(t *testing.T) {
	slot := func(number, task, state, queue string) string {
		return "<job_list><JB_job_number>" + number + "</JB_job_number><JB_owner>ann</JB_owner><state>" + state + "</state><queue_name>" +
			queue + "</queue_name><tasks>" + task + "</tasks></job_list>"
	}
	listing := []byte("<job_info><queue_info>" + slot("4", "", "r", "a@n1") + slot("4", "", "r", "b@n1") + slot("4", "", "r", "a@n2") +
		slot("5", "7", "Rt", "a@n3") + "</queue_info></job_info>")
	g, err := parseGrant(listing, "4", "")
	if g.owner != "ann" || !slices.Equal(g.nodes, []string{"n1", "n2"}) || g.transferring || err != nil {
		t.Errorf("got %+v, %v", g, err)
	}
	if trips := byQrsh("4", "", g.slots)(g.nodes, []string{"agent"}); len(trips) != 1 || trips[0].nodes[0] != "n1" {
		t.Errorf("only n1 has a slot to spare, but qrsh takes %+v", trips)
	}
	if g, err := parseGrant(listing, "5", "7"); !g.transferring || err != nil {
		t.Errorf("a job on its way to its node gives %+v, %v", g, err)
	}
	for number, want := range map[string]string{"5": "name one task, such as 5_7", "6": "job 6 is not running"} {
		if _, err := parseGrant(listing, number, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("job %s: got %v", number, err)
		}
	}
}

func TestTheNextRouteIsTriedAndFailuresAreNamed(t *testing.T) {
	var answer bytes.Buffer
	if err := writeMessage(&answer, "A", message{Node: "n1.cluster.test", Asked: "n1"}); err != nil {
		t.Fatal(err)
	}
	refuses := byShell([]string{"sh", "-c", `echo "no slot on $0" >&2; exit 1`})
	reachesOne := byShell([]string{"sh", "-c", `[ "$1" = n1 ] || exit 255; echo "$0"; cat`, answer.String()})
	session := Open(t.Context(), Target{Nodes: []string{"n1", "n2"}, routes: []route{refuses, reachesOne}}, "rankwatch")
	if got, want := session.Unreached(), []string{"cannot reach n2: sh: no slot on n2", "cannot reach n2: sh: exit status 255"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if session.Over() {
		t.Error("the agent has left early")
	}
	session.Close()
}
