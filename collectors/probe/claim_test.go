package probe_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// named returns a shell that goes by a launcher's name.
func named(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.Symlink("/bin/dash", path))
	return path
}

func TestWhoClaimsARank(t *testing.T) {
	const step = "SLURM_PROCID=1 SLURM_STEP_ID=0"
	const prolog = "SLURM_SCRIPT_CONTEXT=prolog_task"
	orted, stepd := named(t, "orted"), named(t, "slurmstepd")
	for name, c := range map[string]struct {
		variables, script string
		want              []string // the last word of each rank's command
	}{
		"no variable":         {"", "/bin/true", nil},
		"switched off":        {"PMI_RANK=0 RANKWATCH_DISABLE=1", "/bin/true", nil},
		"batch script":        {"SLURM_PROCID=0", "/bin/true", nil},
		"salloc's shell":      {"SLURM_PROCID=0 SLURM_STEP_ID=4294967290", "/bin/true", nil},
		"task prolog":         {prolog, stepd + " -c 'SLURM_TASK_PID=$$ " + step + " /bin/true; :'", nil},
		"task after it":       {prolog, stepd + " -c 'export SLURM_TASK_PID=$$ " + step + "; exec /bin/true rank'", []string{"rank"}},
		"srun task":           {step, "/bin/true", []string{"top"}},
		"children":            {"PMIX_RANK=0", "/bin/true; sh -c /bin/true; (sh -c 'sleep 0.1; /bin/true' &)", []string{"top"}},
		"child with no mark":  {"PMI_RANK=0", "env -u RANKWATCH_CLAIM /bin/true; :", []string{"top"}},
		"exec":                {"PALS_RANKID=0", "exec /bin/true", []string{"top"}},
		"daemon":              {"", step + " " + orted + " -c '/bin/true; :'", nil},
		"daemon's rank":       {"", step + " " + orted + " -c 'PMIX_RANK=0 /bin/true rank; :'", []string{"rank"}},
		"script, then daemon": {step, "exec " + orted + " -c 'PMIX_RANK=0 /bin/true rank; :'", []string{"rank"}},
		"daemon in a script":  {step, orted + " -c 'PMIX_RANK=0 /bin/true rank; :'; :", []string{"rank"}},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, "bash", "-c", c.script, "top").with(strings.Fields(c.variables)...)
			same(t, "status and errors", [2]any{j.start().wait(), j.stderr.String()}, [2]any{0, ""})
			var got []string
			for _, page := range j.open() {
				if !snapshot(t, page).Disowned {
					got = append(got, page.Command[len(page.Command)-1])
				}
			}
			same(t, "ranks", got, c.want)
		})
	}
}

func TestPageHoldsIdentityButNoSecret(t *testing.T) {
	j := newRank(t, "exit 5").with("UCX_TLS=self", "RANKWATCH_TOKEN=secret", "AWS_SECRET_ACCESS_KEY=secret")
	j.start().wait()
	page := j.finishedPage()
	same(t, "variables", page.Env, map[string]string{
		"PMI_RANK": "0", "UCX_TLS": "self", "LD_PRELOAD": probe.Preload(j.library), probe.EnvDir: j.folder,
	})
	same(t, "commands", [2][]string{page.Command, page.ParentCommand}, [2][]string{j.Args, os.Args})
	info := snapshot(t, page).Info
	same(t, "info", info, probe.Info{
		PID: j.Process.Pid, ClaimerPID: j.Process.Pid, StartTicks: info.StartTicks, ForwarderPID: info.ForwarderPID,
		RelayPID: info.RelayPID, Rank: -1, State: wire.ProcExited, Exit: 5, Fate: probe.Fate{At: max(info.Fate.At, 1)},
	})
}

func TestEachMpirunNamesItsLaunch(t *testing.T) {
	launch := named(t, "mpirun.mpich") + " -c 'echo $RANKWATCH_LAUNCH'; "
	j := newJob(t, "dash", "-c", launch+launch).with(identity.VarLaunch + "=outer")
	j.start().wait()
	if names := strings.Fields(j.stdout.String()); len(names) != 2 || names[0] == names[1] {
		t.Errorf("two launches are named %q", names)
	}
}

func TestProgramSeesNothingOfTheProbe(t *testing.T) {
	for _, flags := range [][]string{nil, {"-fsanitize=address", "-no-pie"}} {
		program := compile(t, []string{"gcc"}, "plain.c", flags...)
		// The leak checker needs ptrace, which not every machine allows.
		j := newJob(t, program).with("PMI_RANK=0", "ASAN_OPTIONS=detect_leaks=0")
		same(t, "status", j.start().wait(), 4)
		if !strings.HasSuffix(j.stdout.String(), ", MPI 0") {
			t.Errorf("with %v it reports %q", flags, j.stdout.String())
		}
		plain := newJob(t, program).with("LD_PRELOAD=", "ASAN_OPTIONS=detect_leaks=0")
		plain.start().wait()
		stdout, _ := recorded(t, j.finishedPage(), wire.Stdout)
		same(t, "report", stdout, plain.stdout.String())
	}
}

func TestUnusableFolderLeavesTheJobAlone(t *testing.T) {
	for name, spoil := range map[string]func(folder string) error{
		"a file":      func(folder string) error { return os.WriteFile(folder, nil, 0o600) },
		"a link":      func(folder string) error { return os.Symlink(t.TempDir(), folder) },
		"open to all": func(folder string) error { return errors.Join(os.Mkdir(folder, 0o700), os.Chmod(folder, 0o777)) },
	} {
		j := newRank(t, "/bin/echo out; exit 2")
		must(t, spoil(j.folder))
		same(t, name, [4]any{j.start().wait(), j.stdout.String(), j.stderr.String(), len(j.open())}, [4]any{2, "out\n", "", 0})
		if _, err := probe.Lock(j.folder); err == nil {
			t.Errorf("a collector accepts %s", name)
		}
	}
}

func TestLibraryThatCannotBeExecutedStillForwards(t *testing.T) {
	j := newRank(t, "echo out")
	must(t, os.Chmod(j.library, 0o644))
	j.start().wait()
	stdout, _ := recorded(t, j.finishedPage(), wire.Stdout)
	same(t, "passed on and recorded", [2]string{j.stdout.String(), stdout}, [2]string{"out\n", "out\n"})
}

func TestExec(t *testing.T) {
	execJob := func(program string) *job {
		j := newJob(t, testBinary(t), program)
		return j.with(envRole+"=exec", envLibrary+"="+j.library, "LD_PRELOAD=")
	}
	for flag, phase := range map[string]wire.Phase{"-static": wire.Unseen, "-pie": wire.BeforeInit} {
		program := compile(t, []string{"gcc"}, "plain.c", "-DSTATIC", flag)
		j := execJob(program).with("PMI_RANK=0")
		same(t, "status", j.start().wait(), 4)
		page := j.finishedPage()
		stdout, _ := recorded(t, page, wire.Stdout)
		same(t, "recorded", stdout, j.stdout.String())
		same(t, "pid and phase", [2]any{snapshot(t, page).PID, snapshot(t, page).Phase}, [2]any{j.Process.Pid, phase})
		same(t, "command", page.Command, []string{program})
	}
	j := execJob("/no/such/program")
	same(t, "status", j.start().wait(), 127)
	same(t, "message", j.stderr.String(), "rankwatch: cannot run /no/such/program: it or its interpreter was not found\n")
}

func TestInstall(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path, err := probe.Install(dir)
	must(t, err)
	whole, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, whole[:100], 0o755))
	_, err = probe.Install(dir)
	must(t, err)
	mended, err := os.ReadFile(path)
	must(t, err)
	same(t, "size after mending", len(mended), len(whole))

	spaced := filepath.Join(t.TempDir(), "a b")
	if _, err := probe.Install(spaced); err == nil || !strings.Contains(err.Error(), "a space") {
		t.Errorf("a path that LD_PRELOAD would split gives %v", err)
	}
	if _, err := os.Stat(spaced); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it was made all the same: %v", err)
	}
}
