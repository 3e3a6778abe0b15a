//go:build torch

package torch

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

var faults = rig.Path("e2e/torch/testdata/faults.py")

func serve(t *testing.T) *rig.Server {
	t.Helper()
	return rig.Serve(t, "--stall-after", "3s", "--busy-after", "3s", "--hung-after", "1h")
}

var mark = regexp.MustCompile(`@\w+`)

// withLines puts for each @word the line of faults.py that ends in that comment.
func withLines(t *testing.T, text string) string {
	t.Helper()
	source, err := os.ReadFile(faults)
	return mark.ReplaceAllStringFunc(text, func(word string) string {
		line := slices.IndexFunc(strings.Split(string(source), "\n"), func(line string) bool { return strings.HasSuffix(line, "# "+word[1:]) })
		if line < 0 {
			t.Fatalf("no line is marked %s: %v", word, err)
		}
		return fmt.Sprint("faults.py:", line+1)
	})
}

var hostOrPID = regexp.MustCompile(` \((pid \d+|[\w-]+(, [\w-]+)*)\)`)

// says reports whether a text has all the parts of another, between its stars. Nodes and pids are left out.
func says(t *testing.T, text, parts string) bool {
	t.Helper()
	text = hostOrPID.ReplaceAllString(text, "")
	return !slices.ContainsFunc(strings.Split(withLines(t, parts), "*"), func(part string) bool { return !strings.Contains(text, part) })
}

// await waits for a verdict. Unless that is to be a proof, none may come.
func await(t *testing.T, s *rig.Server, job api.Job, health api.Health, words string) api.Verdict {
	t.Helper()
	return s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool {
		if v.Proved && health != api.Hung {
			t.Fatalf("proved: %s", v.Summary)
		}
		return v.Health == health && says(t, v.Summary+" "+v.NextStep, words)
	})
}

func run(t *testing.T, s *rig.Server, command []string) (api.Job, *rig.Process) {
	t.Helper()
	process := s.Run(t, t.Name(), command...)
	return s.AwaitJob(t, t.Name(), func(j api.Job) bool { return j.LaunchID != 0 }), process
}

func launches(t *testing.T, s *rig.Server, job api.Job) []api.Launch {
	t.Helper()
	var page api.LaunchPage
	s.Get(t, fmt.Sprintf("/jobs/%d/launches", job.ID), &page)
	return page.Launches
}

const loneBarrier = "Collective #4 on the default group does not match: rank 0 called barrier at @lone*called all_reduce at @others*if rank == 0"
