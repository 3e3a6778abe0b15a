//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// TestOneUser has no hooks: jobs are watched through `rankwatch run`.
func TestOneUser(t *testing.T) {
	s := newSite(t, wire.Cancel)
	hangs, launches := map[string]func(*testing.T){}, map[string]func(*testing.T){}
	for _, path := range testbed.Paths() {
		hangs[path.Name] = func(t *testing.T) {
			s.wantHangDiagnosed(t, s.run(t, path.Scheduler, path.Launcher+" "+s.hang[path.MPI]))
		}
		launches[path.Name] = func(t *testing.T) { s.launchesInTurn(t, path) }
	}
	together(t, "launches", launches)
	together(t, "hang", hangs)
	together(t, "job", map[string]func(*testing.T){
		"salloc":          s.salloc,
		"heterogeneous":   s.heterogeneous,
		"at_once":         s.launchesAtOnce,
		"static":          s.staticBinary,
		"displaced":       s.displacedPreload,
		"same_bytes":      s.outputIsUnchanged,
		"child":           func(t *testing.T) { s.childOfArrayTask(t, s.userEnv, s.Binary+" run --", wire.Cancel) },
		"export_none":     func(t *testing.T) { s.exportsNothing(t, s.userEnv, s.Binary+" run --") },
		"stripped":        s.strippedPreload,
		"farm":            s.farm,
		"slurm_suspended": func(t *testing.T) { s.suspension(t, testbed.Paths()[1], "scontrol suspend", "scontrol resume") },
		"sge_suspended":   func(t *testing.T) { s.suspension(t, testbed.Paths()[4], "qmod -sj", "qmod -usj") },
		"slurm_unwatched": func(t *testing.T) { s.unwatched(t, slurm.Name, "--time=10") },
		"in_a_browser":    s.inABrowser,
		"sge_in_error":    s.inError,
		"sge_unwatched":   func(t *testing.T) { s.unwatched(t, sge.Name, "-l", "h_rt=0:10:0") },
		"slurm_policy":    func(t *testing.T) { s.policyCancels(t, testbed.Paths()[1]) },
		"sge_policy":      func(t *testing.T) { s.policyCancels(t, testbed.Paths()[4]) },
	})
	s.wantNothingLeft(t)
}

// launchesInTurn checks each rank's number, host and pid against its own word.
func (s *site) launchesInTurn(t *testing.T, path testbed.Path) {
	launch := path.Launcher + " " + s.ticker[path.MPI] + " /"
	submitted := s.run(t, path.Scheduler, fmt.Sprintf("sh -c '%s && %s'", launch, launch))
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.Watched && j.State == wire.Completed })
	var launches []api.Launch
	rig.Eventually(t, "two launches that have ended", func() (bool, any) {
		launches = s.launches(t, job.ID)
		return len(launches) == 2 && launches[0].EndedAt != nil && launches[1].EndedAt != nil, launches
	})
	for _, launch := range launches {
		job.LaunchID = launch.ID
		s.awaitRanks(t, job, 4, api.Exited)
		for _, rank := range s.ranks(t, job.ID, launch.ID) {
			submitted.AwaitOutput(t, fmt.Sprintf("rank %d done on %s pid %d\n", rank.Rank, rank.Host, rank.PID))
		}
	}
	s.awaitOutput(t, job.ID, 3, "rank 3 done")
	s.wantNoIncident(t, job.ID, job.CreatedAt)
}

func (s *site) launchesAtOnce(t *testing.T) {
	const srun = "srun --overlap --mpi=pmix "
	submitted := s.run(t, slurm.Name, fmt.Sprintf("sh -c '%s -n3 %s never & %s %s'", srun, s.ticker[rig.OpenMPI], srun, s.hang[rig.OpenMPI]))
	job := s.awaitOne(t, submitted, proved)
	rig.Eventually(t, "a hung launch beside a healthy one", func() (bool, any) {
		var seen []string
		for _, launch := range s.launches(t, job.ID) {
			seen = append(seen, fmt.Sprint(launch.Size, " ", launch.Health))
		}
		slices.Sort(seen)
		return slices.Equal(seen, []string{"3 ok", "4 hung"}), seen
	})
}

func (s *site) salloc(t *testing.T) {
	s.Run(t, slices.Concat(s.userEnv, []string{
		"salloc", "-J", "interactive", "-N3", "-n4", s.Binary, "run", "--", "srun", "--mpi=pmi2", s.ticker[rig.MPICH], "/",
	})...)
	job := s.server.AwaitJob(t, "interactive", func(j api.Job) bool { return j.Confirmed && j.Size == 4 && j.State == wire.Completed })
	s.awaitOutput(t, job.ID, 3, "rank 3 done")
}

func (s *site) heterogeneous(t *testing.T) {
	app := s.hang[rig.OpenMPI]
	s.wantHangDiagnosed(t, s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Env: s.userEnv, Script: fmt.Sprintf("%s run -- srun --mpi=pmix %s : %s", s.Binary, app, app),
		Options: []string{"-n1", "-w", "n1", ":", "-n3", "-w", "n[2-3]"},
	}))
}

func (s *site) staticBinary(t *testing.T) {
	s.Run(t, "gcc", "-static", "-o", "static", rig.Path("e2e", "cluster", "testdata", "static.c"))
	submitted := s.run(t, slurm.Name, "srun "+s.Binary+" exec ./static")
	job := s.awaitOne(t, submitted, healthy)
	s.awaitRanks(t, job, 4, api.Running)
	s.awaitOutput(t, job.ID, 3, "alive")
	s.server.AwaitVerdict(t, job.ID, finds(api.NoMPIDetail, "static"))
}

func (s *site) displacedPreload(t *testing.T) {
	const mpirun = "mpirun.mpich -genv LD_PRELOAD libm.so.6 "
	submitted := s.run(t, sge.Name, fmt.Sprintf("sh -c '%s %s displaced.stop; %s %s exec %s'",
		mpirun, s.ticker[rig.MPICH], mpirun, s.Binary, s.hang[rig.MPICH]))
	job := s.awaitOne(t, submitted, healthy)
	s.awaitRanks(t, job, 4, api.Running)
	s.server.AwaitVerdict(t, job.ID, finds(api.NoMPIDetail, "rankwatch exec"))
	s.Write(t, "displaced.stop", "")
	if job = s.awaitOne(t, submitted, proved); job.Culprits.String() != "2" {
		t.Errorf("through exec, the verdict is: %s", job.Summary)
	}
}

func finds(kind api.FindingKind, text string) func(api.Verdict) bool {
	return func(v api.Verdict) bool {
		return slices.ContainsFunc(v.Findings, func(f api.Finding) bool { return f.Kind == kind && strings.Contains(f.Text, text) })
	}
}

func (s *site) outputIsUnchanged(t *testing.T) {
	writer := s.Write(t, "writer", `#!/bin/bash
[ "$SLURM_PROCID" = 2 ] || exit 0
printf 'nul \0 invalid \377 colour \033[31m\r\n'; seq 20000; printf 'no newline'; printf 'to stderr' >&2; exit 3
`)
	submitted := s.submit(t, testbed.Spec{Scheduler: slurm.Name, Ranks: 4, Env: s.userEnv, Script: fmt.Sprintf(`
srun %[1]s >plain.1 2>plain.2; echo $? >>plain.1
%[2]s run -- srun %[1]s >watched.1 2>watched.2; echo $? >>watched.1
ranks_only() { sed -z 's/srun: [^\n]*\n//g' "$1"; } # srun's own lines come in any order
cmp plain.1 watched.1 && cmp <(ranks_only plain.2) <(ranks_only watched.2)`, writer, s.Binary)})
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.ExitCode != nil && j.LaunchID != 0 })
	if *job.ExitCode != 0 || submitted.Output() != "" {
		t.Errorf("the outputs differ")
	}
	s.awaitOutput(t, job.ID, 2, "20000\nno newline")
}
