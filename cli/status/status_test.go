package status

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestHungJob(t *testing.T) {
	now := time.Now()
	job := api.Job{
		ID: 7, Name: "solver\x1b[2J", User: "ann", Cluster: "big", Scheduler: slurm.Name, SchedulerID: "1234",
		State: wire.Running, StartedAt: new(now.Add(-3725 * time.Second)),
	}
	culprit, others := rankset.Of(2), rankset.Of(0, 1, 3)
	verdict := api.Verdict{
		Health: api.Stalled, Kind: api.MissingRank, Culprits: culprit, HeldSeconds: 41,
		Summary: "Rank 2 (n3) is blocked in read on stdin; ranks 0-1,3 wait for it in MPI_Allreduce #1207.",
		Groups:  []api.Group{{Ranks: others, State: api.Stuck, Seconds: 41, Text: "MPI_Allreduce #1207"}},
		Roles:   []api.Role{{Ranks: culprit, LastOutput: []string{"Overwrite?\a"}}},
	}
	got := Job(terminal.Screen{Width: 60}, job, api.Diagnosis{Verdict: verdict, URL: "https://watch.example/jobs/7"}, 4, map[string]rankset.Set{"stuck": others, "silent": culprit}, now)
	want := `Job 7 solver\x1b[2J  ann, slurm job 1234 on big, running for 1h02m

STALLED: missing rank, for 41s
Rank 2 (n3) is blocked in read on stdin; ranks 0-1,3 wait
for it in MPI_Allreduce #1207.

  0  ##X#

  X culprit   1  2
  z silent    1  2
  # stuck     3  0-1,3

RANKS  STATE  FOR  DOING
0-1,3  stuck  41s  MPI_Allreduce #1207

Last output of rank 2:
  | Overwrite?\x07

https://watch.example/jobs/7
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOneOddRankShowsAmongAHundredThousand(t *testing.T) {
	const size = 100_000
	stopped, culprit := rankset.Of(31_337), rankset.Of(77_777)
	states := map[string]rankset.Set{"stuck": rankset.Range(0, size-1).Minus(stopped), "stopped": stopped}
	cells, legend, _ := strings.Cut(grid(terminal.Screen{Width: 80}, size, states, culprit), "\n\n")
	lines := strings.Split(cells, "\n")
	if strings.Count(cells, "X") != 1 || strings.Count(cells, "T") != 1 || len(lines) > maxGridRows || len(lines[0]) > 80 {
		t.Errorf("the grid is\n%s", cells)
	}
	if !strings.Contains(legend, "77777") || !strings.Contains(legend, "A cell is") {
		t.Errorf("the legend is\n%s", legend)
	}
}

func TestListFitsTheScreen(t *testing.T) {
	long := strings.Repeat("long ", 50)
	jobs := []api.Job{
		{ID: 2, Name: long, User: "ann", State: wire.Running, Watched: true, Health: api.Hung, Summary: "Rank 2 " + long},
		{ID: 1, Name: "two\nlines", User: "bob", State: wire.Running, Health: api.Unknown},
	}
	lines := strings.Split(strings.TrimSpace(Jobs(terminal.Screen{Width: 120}, jobs, time.Now())), "\n")
	if len(lines) != 3 || len([]rune(lines[1])) > 120 || !strings.Contains(lines[1], "Rank 2") || !strings.Contains(lines[2], "unwatched") {
		t.Errorf("got\n%s", strings.Join(lines, "\n"))
	}
}
