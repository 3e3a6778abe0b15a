package doctor

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
)

func maySubmit(s scheduler.Scheduler) bool {
	_, err := exec.LookPath(s.Info().Submit[0])
	return err == nil
}

func checkScheduler(s scheduler.Scheduler) check {
	t := topic(s.Info().Name)
	return func(ctx context.Context, env identity.Env) (findings []Finding) {
		hooks, trouble := s.InstalledHooks(ctx, env)
		if trouble != nil {
			return []Finding{t.warn(trouble.Fix, "%s", trouble.Text)}
		}
		for _, installed := range hooks {
			findings = append(findings, checkHook(t, env, installed.Setting, installed.Path))
			if settings, err := hook.ReadSettings(installed.Path); err == nil && installed.Pyxis {
				findings = append(findings, checkPyxis(env, installed, settings))
			}
		}
		return findings
	}
}

// checkHook looks at a hook on this node. Its topic is the scheduler's name.
func checkHook(t topic, env identity.Env, setting, path string) Finding {
	remake := "`rankwatch hook " + string(t)
	if path == "" {
		return t.warn("To watch all jobs, see "+remake+"`.", "%s is not set, so only jobs under `rankwatch run` are watched", setting)
	}
	script, err := os.ReadFile(path)
	if err != nil || !openToAll(path) {
		return t.fail("Put it on every node, with mode 755.", "%s is %s, which not all users can run here", setting, path)
	}
	settings := hook.SettingsOf(string(script))
	binary, ours := settings.Binary, settings.Binary != ""
	switch {
	case !ours && strings.Contains(string(script), "rankwatch"):
		return t.ok("%s is %s, the site's own, which mentions rankwatch", setting, path)
	case !ours:
		return t.warn("To watch all jobs, see "+remake+" --chain "+path+"`.", "%s is %s, which is not rankwatch's", setting, path)
	case !openToAll(binary):
		return t.fail("Install it there with mode 755, or use "+remake+" --binary PATH`.", "%s calls %s, which not all users can run here", path, binary)
	}
	return checkScope(t, env, setting, settings)
}

// checkScope says which jobs a hook of ours watches.
func checkScope(t topic, env identity.Env, setting string, settings hook.Settings) Finding {
	job, _ := all.Job(env)
	switch scope, err := settings.Scope(); {
	case err != nil:
		return t.fail("Make it again with `rankwatch hook "+string(t)+"`.", "%v", err)
	case string(job.Scheduler) == string(t) && !scope.Takes(env):
		return t.warn("To watch such a job, start its launcher with `rankwatch run`.", "%s leaves this job out: it was made with %s", setting, scope)
	case scope.String() != "":
		return t.ok("%s is rankwatch's, with %s", setting, scope)
	}
	return t.ok("%s is rankwatch's", setting)
}

// openToAll reports whether any user can reach and run a file.
func openToAll(path string) bool {
	for ; ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
		if path == filepath.Dir(path) {
			return true
		}
	}
}

// checkPyxis finds what would make the hook fail a task that runs in a container.
func checkPyxis(env identity.Env, prolog scheduler.InstalledHook, settings hook.Settings) Finding {
	const t topic = "pyxis"
	if trouble := prolog.PyxisTrouble; trouble != nil {
		return t.fail(trouble.Fix, "%s", trouble.Text)
	}
	folder := filepath.Join(cmp.Or(env["ENROOT_SYSCONF_PATH"], "/etc/enroot"), "mounts.d")
	files, _ := filepath.Glob(filepath.Join(folder, "*.fstab")) // a bad pattern finds none
	var mounted string
	for _, file := range files {
		text, _ := os.ReadFile(file) // then enroot cannot read it either
		mounted += "\n" + string(text)
	}
	for line := range strings.Lines(hook.Mounts(prolog.Path, settings)) {
		if fields := strings.Fields(line); fields[0] != "#" && !strings.Contains(mounted, "\n"+fields[0]+" "+fields[1]+" ") {
			return t.fail("Run `rankwatch hook enroot "+prolog.Path+" >"+folder+"/rankwatch.fstab` on each node.",
				"containers do not get %s, so their tasks fail or run unwatched", fields[1])
		}
	}
	if library := filepath.Join(settings.ProbeFolder(), probe.FileName()); !openToAll(library) {
		return t.fail("Run `rankwatch hook install-probe "+settings.ProbeFolder()+"`.", "containers need %s, which not all users can run here", library)
	}
	return t.ok("containers get the hook and the probe")
}
