package stacks

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func attachTo(t *testing.T, launcher *rig.Process, flags ...string) *rig.Process {
	t.Helper()
	command := []string{rig.Binary(t), "attach", "--pid", strconv.Itoa(launcher.Cmd.Process.Pid), "--stall-after", "2s"}
	attach := rig.Start(t, rig.CleanEnv(t), append(command, flags...)...)
	attach.Wait()
	return attach
}

func TestAttachWithNoServerPrintsAndSaves(t *testing.T) {
	program := rig.MPICH.Compile(t, "testdata/pending.c")[0]
	// The shell around each rank has its rank variable too.
	launcher, pids := startUnwatched(t, rig.MPICH, 2, "sh", "-c", program+"; true")
	awaitCalls(t, pids, map[string]string{"MPI_Recv": "0"})

	file := filepath.Join(t.TempDir(), "ticket.html")
	attach := attachTo(t, launcher, "--report", file)
	if status := attach.Wait(); status != 0 {
		t.Errorf("status %d", status)
	}
	wantText(t, attach.Stderr(), "found 2 of 2 ranks")
	wantText(t, attach.Stdout(), "stalled: Rank 1", "await_halo at pending.c:11", "about to wait for the halo", "ranks 0-1: unavailable")
	report, _ := os.ReadFile(file)
	wantText(t, string(report), "<html", "await_halo", "MPI_Recv")

	inspect := []string{rig.Binary(t), "inspect", "--pid", strconv.Itoa(launcher.Cmd.Process.Pid), "--stall-after", "2s"}
	support := rig.Start(t, append(rig.CleanEnv(t), "RANKWATCH_REPORT=written", "RANKWATCH_RSH=false"), append(inspect, "--format", "markdown")...)
	status := support.Wait()
	if files, _ := os.ReadDir(support.Cmd.Dir); status != 0 || len(files) > 0 {
		t.Errorf("inspect ended with %d, and wrote %v", status, files)
	}
	wantText(t, support.Stdout(), "# ", "await_halo", "MPI_Recv")
}

// Each of these would let support staff run a program, or use a file or a credential, as the job's owner.
func TestInspectTakesNothingOfTheCallers(t *testing.T) {
	for _, flag := range []string{"--rsh", "--nodes", "--report", "--server", "--config", "--token-file", "--ca-file"} {
		inspect := rig.Start(t, rig.CleanEnv(t), rig.Binary(t), "inspect", "--slurm", "1", flag, "x")
		if status := inspect.Wait(); status != 1 {
			t.Errorf("%s: status %d", flag, status)
		}
		wantText(t, inspect.Stderr(), flag)
	}
	help := rig.Start(t, rig.CleanEnv(t), rig.Binary(t), "inspect", "--help")
	help.Wait()
	own, _, _ := strings.Cut(help.Stdout()[strings.Index(help.Stdout(), "Flags:"):], "Global Flags:")
	if flags := strings.Join(regexp.MustCompile(`--[a-z-]+`).FindAllString(own, -1), " "); flags != "--format --full --help --json --pick --pid --sge --slurm --stall-after" {
		t.Errorf("inspect has the flags %s; is each of them safe under sudo?", flags)
	}
}

func TestAttachTellsAFastLoopFromAHang(t *testing.T) {
	for _, optimize := range []string{"-O0", "-O2"} {
		t.Run(optimize, func(t *testing.T) {
			launcher, pids := startUnwatched(t, rig.OpenMPI, 2, rig.OpenMPI.Compile(t, endlessBcast(t), optimize)...)
			awaitCalls(t, pids, map[string]string{"MPI_Bcast": "0-1"})
			if got := decode[sight](t, attachTo(t, launcher, "--json", "--stall-after", "20s").Stdout()); got.Verdict.Health != api.OK {
				t.Errorf("verdict %+v", got.Verdict)
			}
		})
	}
}

// endlessBcast is healthy-rapid-bcast without its time limit, which a busy machine would outlast.
func endlessBcast(t *testing.T) string {
	t.Helper()
	source, err := os.ReadFile(rig.Case(t, "healthy-rapid-bcast"))
	file := filepath.Join(t.TempDir(), "main.c")
	if err == nil {
		err = os.WriteFile(file, []byte(strings.Replace(string(source), "message[0] < 13", "message[0] < 3600", 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAttachListsLaunchesAndFailsWhenRanksAreMissing(t *testing.T) {
	// Rank 1 of the first launch ends at once. Hydra lets the other run on.
	first := strings.Join(rig.MPICH.Launch(2, "sh", "-c", `'[ $PMI_RANK = 1 ] || exec sleep 600'`), " ")
	second := strings.Join(rig.MPICH.Launch(1, "sleep", "601"), " ")
	script := rig.Start(t, traceableEnv(t), "sh", "-c", "trap 'kill $a $b' TERM; "+first+" & a=$!; "+second+" & b=$!; wait")

	var listing string
	rig.Eventually(t, "both launches to be listed", func() (bool, any) {
		attach := attachTo(t, script, "--pick", "nonsense")
		listing = attach.Stderr()
		return attach.Wait() == 1 && strings.Contains(listing, "1 of 2 ranks") && strings.Contains(listing, "sleep 600") && strings.Contains(listing, "sleep 601"), listing
	})
	wantText(t, attachTo(t, script).Stderr(), "the job has 2 launches: choose one with --pick")

	for line := range strings.Lines(listing) {
		if strings.Contains(line, "sleep 600") {
			attach := attachTo(t, script, "--pick", strings.TrimSuffix(strings.Fields(line)[2], ","))
			if status := attach.Wait(); status != 2 {
				t.Errorf("status %d, want 2", status)
			}
			wantText(t, attach.Stderr(), "found 1 of 2 ranks")
			wantText(t, attach.Stdout(), "rank 1: never reported")
		}
	}
}

func TestAttachRefusesBadInput(t *testing.T) {
	for arguments, want := range map[string]string{
		"":                  "one of --slurm",
		"--slurm 1 --sge 2": "one of --slurm",
		"--slurm 12;id":     "is not a Slurm job id",
		"--sge x":           "is not a Grid Engine job id",
		"--pid 99999999":    "there is no process 99999999",
	} {
		attach := rig.Start(t, rig.CleanEnv(t), append([]string{rig.Binary(t), "attach"}, strings.Fields(arguments)...)...)
		if status := attach.Wait(); status != 1 {
			t.Errorf("attach %s: status %d", arguments, status)
		}
		wantText(t, attach.Stderr(), want)
	}
}
