package hook

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestExports(t *testing.T) {
	task := identity.Env{"SLURM_JOB_ID": "7", "RANKWATCH_CLUSTER": "mine", launch.VarProbeDir: t.TempDir()}
	defaults := []string{"RANKWATCH_SERVER=http://site", "RANKWATCH_CLUSTER=site", "LD_PRELOAD=user.so"}
	lines, err := Exports(t.Context(), task, defaults, "print hello\nexport LD_PRELOAD=site.so\n")
	for _, want := range []string{
		"export RANKWATCH_SERVER=http://site\n", "export RANKWATCH_CLUSTER=mine\n", "export RANKWATCH_DIR=/",
		"export LD_PRELOAD=site.so:" + task[launch.VarProbeDir],
	} {
		if err != nil || !strings.Contains(lines, want) {
			t.Errorf("got %q, %v; want it to hold %q", lines, err, want)
		}
	}
	for _, earlier := range []string{"export RANKWATCH_DISABLE=1", "unset SLURM_JOB_ID"} {
		if lines, err := Exports(t.Context(), task, defaults, earlier); lines != "" || err != nil {
			t.Errorf("after %q: %q, %v", earlier, lines, err)
		}
	}
	if lines, err := Exports(t.Context(), task, []string{"LD_PRELOAD=a\nprint b"}, ""); lines != "" || err == nil {
		t.Errorf("with a newline: %q, %v", lines, err)
	}
}

func TestASitesSettingsHoldOrGiveWay(t *testing.T) {
	defaults := []string{"RANKWATCH_SERVER=https://site", "RANKWATCH_FINGERPRINT=sites", "RANKWATCH_OUTPUT=off"}
	for server, pinned := range map[string]bool{"": true, "https://site/": true, "https://mine": false} {
		task := identity.Env{"SLURM_JOB_ID": "7", "RANKWATCH_SERVER": server, "RANKWATCH_OUTPUT": "on", launch.VarProbeDir: t.TempDir()}
		lines, err := Exports(t.Context(), task, defaults, "")
		if !strings.Contains(lines, "export RANKWATCH_OUTPUT=off\n") || strings.Contains(lines, "FINGERPRINT=sites") != pinned {
			t.Errorf("a job with the server %q gets %q, %v", server, lines, err)
		}
	}
}

func TestWhichJobsAHookWatches(t *testing.T) {
	const slurmJob = "SLURM_JOB_ID=7 SLURM_JOB_USER=ann SLURM_JOB_PARTITION=gpu SLURM_JOB_CPUS_PER_NODE=16(x2),8"
	const sgeJob = "SGE_ROOT=/sge JOB_ID=7 SGE_TASK_ID=undefined USER=ann QUEUE=all.q NSLOTS=4"
	for _, c := range []struct {
		task    string
		scope   Scope
		watched bool
	}{
		{slurmJob, Scope{MinCores: 40, Users: []string{"bob", "ann"}, Partitions: []string{"gpu"}, ExcludeUsers: []string{"root"}}, true},
		{slurmJob, Scope{MinCores: 41}, false},
		{slurmJob, Scope{Users: []string{"bob"}}, false},
		{slurmJob, Scope{ExcludeUsers: []string{"ann"}}, false},
		{slurmJob, Scope{Partitions: []string{"cpu"}}, false},
		{slurmJob + " RANKWATCH_HOOK_SCOPE={}", Scope{ExcludePartitions: []string{"gpu"}}, false},
		{sgeJob, Scope{MinCores: 4, Partitions: []string{"all.q"}}, true},
		{sgeJob, Scope{MinCores: 5}, false},
		// A remote task knows only its own node's slots and queue.
		{sgeJob + " JOB_NAME=petask", Scope{Partitions: []string{"all.q"}}, false},
		{sgeJob + " JOB_NAME=petask " + probe.EnvDirOf + "=7_undefined", Scope{MinCores: 64}, true},
	} {
		task := identity.Parse(append(strings.Fields(c.task), launch.VarProbeDir+"="+t.TempDir()))
		lines, err := Exports(t.Context(), task, c.scope.Defaults(), "")
		if err != nil || (lines != "") != c.watched || strings.Contains(lines, varScope) {
			t.Errorf("%s under %+v gets %q, %v", c.task, c.scope, lines, err)
		}
	}
}

// program writes a shell script under a name that needs quoting.
func program(t *testing.T, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "it's $here")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// runHook returns stdout and stderr together, and the exit status.
func runHook(t *testing.T, name wire.Scheduler, settings Settings, env []string, args ...string) (string, int) {
	t.Helper()
	script, err := Script(all.Info(name).Hook, settings)
	if err != nil {
		t.Fatal(err)
	}
	if read := SettingsOf(script); !reflect.DeepEqual(read, settings) {
		t.Errorf("the script has the settings %q", read)
	}
	cmd := exec.Command("/bin/bash", append([]string{"-p", "-c", script, "hook"}, args...)...)
	cmd.Env = append([]string{"PATH=/usr/bin:/bin"}, env...)
	out, _ := cmd.CombinedOutput() // the status is returned
	return strings.TrimSpace(string(out)), cmd.ProcessState.ExitCode()
}

func TestHooksSucceedWhateverBecomesOfTheBinary(t *testing.T) {
	for fault, binary := range map[string]string{
		"missing": "/no/such/rankwatch",
		"fails":   program(t, "echo export A=half; echo trouble >&2; exit 1"),
		"crashes": program(t, "echo export A=half; kill -KILL $$"),
	} {
		settings := Settings{Binary: binary, Chain: "/no/such/hook"}
		if out, status := runHook(t, slurm.Name, settings, nil); out != "" || status != 0 {
			t.Errorf("%s: the prolog wrote %q and exited with %d", fault, out, status)
		}
		if out, status := runHook(t, sge.Name, settings, nil, "echo job$A; exit 3"); out != "job" || status != 3 {
			t.Errorf("%s: the job wrote %q and exited with %d", fault, out, status)
		}
	}
}

func TestHooksChain(t *testing.T) {
	settings := Settings{Binary: program(t, `echo "export A=$4 $(cat)"; echo 'export B=$(x) y'`), Defaults: []string{"N=it's"}}
	settings.Chain = program(t, "echo print site")
	if out, _ := runHook(t, slurm.Name, settings, nil); out != "print site\nexport A=N=it's print site\nexport B=$(x) y" {
		t.Errorf("the prolog wrote %q", out)
	}
	if out, _ := runHook(t, slurm.Name, settings, []string{"RANKWATCH_DISABLE=1"}); out != "print site" {
		t.Errorf("opted out, the prolog wrote %q", out)
	}
	settings.Chain = program(t, "exit 4")
	if _, status := runHook(t, slurm.Name, settings, nil); status != 4 {
		t.Errorf("the site's refusal became %d", status)
	}
	settings.Chain = program(t, `echo "$B|$1|$#"`)
	if out, _ := runHook(t, sge.Name, settings, nil, "a b", "c"); out != "$(x) y|a b|2" {
		t.Errorf("the site's starter wrote %q", out)
	}
}

func TestStarterFollowsTheStartMode(t *testing.T) {
	job := program(t, `echo "${BASH_VERSION:+bash}|$1|$(env | grep -c ^BASH_FUNC_module)"`)
	for mode, want := range map[string]string{"unix_behavior": "|a b|", "posix_compliant": "bash|a b|1"} {
		env := []string{"SGE_STARTER_SHELL_PATH=/bin/bash", "SGE_STARTER_SHELL_START_MODE=" + mode, "BASH_FUNC_module%%=() { :; }"}
		if out, _ := runHook(t, sge.Name, Settings{Binary: "/absent"}, env, job, "a b"); !strings.HasPrefix(out, want) {
			t.Errorf("%s: the job wrote %q, want %q", mode, out, want)
		}
	}
}
