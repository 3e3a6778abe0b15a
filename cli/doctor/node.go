package doctor

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/probe"
)

// pageRoom is enough for the pages and rings of a few dozen ranks.
const pageRoom = 32 << 20

func checkNode(ctx context.Context, env identity.Env) []Finding {
	findings := []Finding{checkProbe(ctx, env), checkLimits(ctx, env), checkMemory(env), checkSpool(env), checkTracing()}
	if env.OptedOut() {
		findings = append(findings, topic("opt-out").fail("Unset it.", "%s is set, so jobs started from here are not watched", env.OptOutVariable()))
	}
	return findings
}

func checkProbe(ctx context.Context, env identity.Env) Finding {
	const t topic = "probe"
	const fix = "Set " + launch.VarProbeDir + " to a folder that all nodes share, and that is not mounted noexec."
	paths, err := hook.Locate(env)
	if err != nil {
		return t.fail(fix, "%v", err)
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", ":")
	cmd.Env = []string{"LD_PRELOAD=" + probe.Preload(paths.Library)}
	said, err := cmd.CombinedOutput()
	if len(said) > 0 { // the loader complains, and goes on
		err = errors.New(strings.TrimSpace(string(said)))
	}
	if err != nil {
		return t.fail(fix, "%s does not load: %v", paths.Library, err)
	}
	return t.ok("%s loads", paths.Library)
}

func checkLimits(ctx context.Context, env identity.Env) Finding {
	const t topic = "limits"
	paths, err := hook.Locate(env)
	if err != nil {
		return t.warn("Mend the probe first.", "they cannot be checked without the probe")
	}
	if reason := probe.LackOfRoom(ctx, paths.Library); reason != "" {
		return t.fail("Raise the limit.", "%s", reason)
	}
	return t.ok("they leave room for rankwatch's processes")
}

func checkMemory(env identity.Env) Finding {
	const t topic = "memory"
	const fix = "Make room there, or set " + launch.VarShm + " to another folder in this node's memory."
	folder := launch.MemoryFolder(env)
	free, err := room(folder)
	if err != nil {
		return t.fail(fix, "ranks cannot keep their pages in %s: %v", folder, err)
	}
	if free < pageRoom {
		return t.warn(fix, "%s has only %s free; ranks that find no room run unwatched", folder, humanize.IBytes(free))
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && limit.Cur < pageRoom {
		return t.warn("Raise `ulimit -f`.", "files are limited to %s, which a rank's page may pass", humanize.IBytes(limit.Cur))
	}
	return t.ok("%s has %s free", folder, humanize.IBytes(free))
}

func checkSpool(env identity.Env) Finding {
	const t topic = "spool"
	const fix = "Set " + node.VarSpool + " to a folder on this node's disk."
	folder := node.SpoolFolder(env)
	if folder == "" {
		return t.warn(fix, "there is no folder on disk, so a long outage of the server leaves a gap")
	}
	free, err := room(folder)
	if err != nil {
		return t.warn(fix, "cannot spool to %s, so a long outage of the server leaves a gap: %v", folder, err)
	}
	return t.ok("%s has %s free", folder, humanize.IBytes(free))
}

// room returns the free bytes of a folder that this user can write to.
func room(folder string) (uint64, error) {
	var system unix.Statfs_t
	if err := unix.Statfs(folder, &system); err != nil {
		return 0, err
	}
	return system.Bavail * uint64(system.Bsize), unix.Access(folder, unix.W_OK|unix.X_OK)
}

func checkTracing() Finding {
	const t topic = "stacks"
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	switch scope := strings.TrimSpace(string(scope)); scope {
	case "", "0":
		return t.ok("ranks can be traced")
	case "1":
		return t.warn("For the rest, set kernel.yama.ptrace_scope to 0.", "Yama lets a rank be traced only once its MPI allows that, as Open MPI and UCX do")
	default:
		return t.warn("Set kernel.yama.ptrace_scope to 1 or 0.", "ptrace_scope is %s, so there will be no stacks", scope)
	}
}
