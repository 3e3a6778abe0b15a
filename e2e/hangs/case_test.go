package hangs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// hangCase is a folder of testdata, with its expect.json.
type hangCase struct {
	name         string
	Ranks        int                `json:"ranks"`
	MPI          []rig.MPI          `json:"mpi"`
	Outcome      string             `json:"outcome"`
	Kind         api.Kind           `json:"kind"`
	AlsoKinds    []api.Kind         `json:"also_kinds"`
	Culprits     []int32            `json:"culprits"`
	Waiting      map[string][]int32 `json:"waiting"`
	MaybeOutside []int32            `json:"maybe_outside"`
	Proved       *bool              `json:"proved"`
	MayStall     bool               `json:"may_stall"`
	BusyAfter    string             `json:"busy_after"`
	Says         []string           `json:"says"`
	NeverSays    []string           `json:"never_says"`
}

func readCases(t *testing.T) []hangCase {
	t.Helper()
	paths, _ := filepath.Glob("testdata/*/expect.json")
	if len(paths) == 0 {
		t.Fatal("testdata has no cases")
	}
	cases := make([]hangCase, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(text, &cases[i])
		}
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		cases[i].name = filepath.Base(filepath.Dir(path))
	}
	return cases
}

// gloo stands for PyTorch among a case's MPIs.
const gloo rig.MPI = "gloo"

// serve starts a server on which only a proof can make a case hung.
func serve(t *testing.T) *rig.Server {
	t.Helper()
	return rig.Serve(t, "--stall-after", "5s", "--hung-after", "1h")
}

func (c hangCase) run(t *testing.T, s *rig.Server, mpi rig.MPI) {
	t.Helper()
	c.runWith(t, s, string(mpi), func(t *testing.T) []string { return mpi.Launch(c.Ranks, mpi.Compile(t, rig.Case(t, c.name))...) })
}

func (c hangCase) runWith(t *testing.T, s *rig.Server, library string, launch func(*testing.T) []string) {
	t.Helper()
	t.Run(c.name+"/"+library, func(t *testing.T) {
		t.Parallel()
		name := c.name + " " + library
		run := []string{"run", "--name", name, "--busy-after", cmp.Or(c.BusyAfter, "5s"), "--"}
		process := s.Command(t, append(run, launch(t)...)...)
		job := s.AwaitJob(t, name, nil)
		if c.Outcome == "healthy" {
			c.wantQuiet(t, s, process, job)
			return
		}
		if c.Outcome == "crash" {
			process.Wait()
		}
		var v api.Verdict
		rig.Eventually(t, "the right verdict", func() (bool, any) {
			v = s.Verdict(t, job.ID)
			if v.Proved && c.Proved != nil && !*c.Proved {
				t.Fatalf("proved what cannot be proved: %s", v.Summary)
			}
			mistake := c.mistake(v)
			return mistake == "", mistake + ": " + v.Summary
		})
		t.Log(v.Summary)
		if len(v.Waiting) > 0 && !strings.Contains(v.Summary, " at main.") {
			t.Errorf("the summary names no line of the source: %s", v.Summary)
		}
	})
}

// mistake says what is wrong with a verdict on a hang or a crash, if anything.
func (c hangCase) mistake(v api.Verdict) string {
	guilty := rankset.Of(c.Culprits...)
	fair := !v.Culprits.Empty() && v.Culprits.Minus(guilty).Empty()
	if guilty.Empty() {
		fair = v.Culprits.Empty() || v.Culprits.Len() == c.Ranks
	}
	switch {
	case c.Outcome == "crash" && v.Health != api.Crashed, c.Outcome != "crash" && !v.Health.Alarming(), v.Proved != (v.Health == api.Hung) || c.Proved != nil && v.Proved != *c.Proved:
		return fmt.Sprintf("health is %s and proved is %t", v.Health, v.Proved)
	case v.Kind != c.Kind && !slices.Contains(c.AlsoKinds, v.Kind):
		return fmt.Sprintf("kind is %s, not %s", v.Kind, c.Kind)
	case !fair:
		return fmt.Sprintf("blames %q, not %q", v.Culprits, guilty)
	}
	for _, pattern := range slices.Concat(c.Says, c.NeverSays) {
		if said := regexp.MustCompile("(?i)" + pattern).MatchString(v.Summary + " " + v.NextStep); said != slices.Contains(c.Says, pattern) {
			return fmt.Sprintf("that it says /%s/ is %t", pattern, said)
		}
	}
	if c.Waiting == nil {
		return ""
	}
	for _, call := range slices.AppendSeq(slices.Collect(maps.Keys(c.Waiting)), maps.Keys(v.Waiting)) {
		want, got := rankset.Of(c.Waiting[call]...), v.Waiting[call]
		if !got.Minus(want).Empty() || !want.Minus(got).Minus(rankset.Of(c.MaybeOutside...)).Empty() {
			return fmt.Sprintf("ranks %q wait in %s, not %q", got, call, want)
		}
	}
	return ""
}

func (c hangCase) wantQuiet(t *testing.T, s *rig.Server, process *rig.Process, job api.Job) {
	t.Helper()
	if status := process.Wait(); status != 0 {
		t.Fatalf("the job exited with status %d", status)
	}
	job = s.AwaitJob(t, job.Name, func(j api.Job) bool { return j.State == wire.Completed && j.Health == api.OK })
	if job.Size != c.Ranks {
		t.Errorf("the job has %d ranks, not %d", job.Size, c.Ranks)
	}
	for _, change := range changes(t, s, job.ID) {
		if change.Health == api.Hung || change.Health == api.Stalled && !c.MayStall {
			t.Errorf("false alarm at %s, %s: %s", change.At.Format(time.TimeOnly), change.Health, change.Summary)
		}
	}
}

// changes returns every verdict that the job's one launch has had.
func changes(t *testing.T, s *rig.Server, jobID int64) []api.HealthChange {
	t.Helper()
	var launches api.LaunchPage
	if s.Get(t, fmt.Sprintf("/jobs/%d/launches", jobID), &launches); len(launches.Launches) != 1 {
		t.Fatalf("the job has %d launches", len(launches.Launches))
	}
	var all api.HistoryPage
	if s.Get(t, fmt.Sprintf("/jobs/%d/history?limit=5000", jobID), &all); len(all.Changes) == 0 {
		t.Fatal("the launch has no verdicts")
	}
	return all.Changes
}
