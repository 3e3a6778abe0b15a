package doctor

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/sge"
	"github.com/rankwatch/rankwatch/collectors/slurm"
)

func installed(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

func checkSlurm(ctx context.Context, env identity.Env) []Finding {
	const t topic = "slurm"
	if !installed("scontrol") {
		return nil
	}
	// Without its configuration, scontrol asks the network for one.
	if _, err := os.Stat(slurm.ConfigFile()); err != nil && env["SLURM_CONF_SERVER"] == "" {
		return []Finding{t.warn("Set SLURM_CONF, if this host is part of a Slurm cluster.", "%v", err)}
	}
	prolog, err := slurm.New().Setting(ctx, "TaskProlog")
	if err != nil {
		return []Finding{t.warn("Check that slurmctld is up.", "%v", err)}
	}
	return append([]Finding{checkHook(t, "TaskProlog", prolog)}, checkPyxis(ctx, env, prolog)...)
}

func checkGridEngine(ctx context.Context, env identity.Env) []Finding {
	const t topic = "sge"
	if !installed("qconf") || env["SGE_ROOT"] == "" {
		return nil
	}
	queues, err := sge.New().Queues(ctx)
	if err != nil {
		return []Finding{t.warn("Check SGE_ROOT, SGE_CELL and that sge_qmaster is up.", "%v", err)}
	}
	var findings []Finding
	for _, queue := range queues {
		findings = append(findings, checkHook(t, queue.Name+"'s starter_method", queue.Starter))
	}
	return findings
}

// checkHook looks at a hook on this node. Its topic is the scheduler's name.
func checkHook(t topic, setting, path string) Finding {
	remake := "`rankwatch hook " + string(t)
	if path == "" {
		return t.warn("To watch all jobs, see "+remake+"`.", "%s is not set, so only jobs under `rankwatch run` are watched", setting)
	}
	script, err := os.ReadFile(path)
	if err != nil || !openToAll(path) {
		return t.fail("Put it on every node, with mode 755.", "%s is %s, which not all users can run here", setting, path)
	}
	binary := hook.SettingsOf(string(script)).Binary
	ours := binary != ""
	switch {
	case !ours && strings.Contains(string(script), "rankwatch"):
		return t.ok("%s is %s, the site's own, which mentions rankwatch", setting, path)
	case !ours:
		return t.warn("To watch all jobs, see "+remake+" --chain "+path+"`.", "%s is %s, which is not rankwatch's", setting, path)
	case !openToAll(binary):
		return t.fail("Install it there with mode 755, or use "+remake+" --binary PATH`.", "%s calls %s, which not all users can run here", path, binary)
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
