package launch

import (
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
)

func TestEnvironment(t *testing.T) {
	paths := Paths{Binary: "/bin/rankwatch", Library: "/lib/librankwatch-new.so"}
	env := identity.Env{"SLURM_JOB_ID": "6", "LD_PRELOAD": "a.so /old/librankwatch-old.so:b.so", "ASAN_OPTIONS": "x=1"}
	got := Environment(env, paths)
	if got["LD_PRELOAD"] != "a.so:b.so:/lib/librankwatch-new.so" || got["ASAN_OPTIONS"] != "verify_asan_link_order=0:x=1" {
		t.Errorf("got %v", got)
	}
	if !strings.HasPrefix(got[probe.EnvDir], "/dev/shm/rankwatch-") {
		t.Errorf("the folder is %q", got[probe.EnvDir])
	}

	// A job that a watched job submits inherits its variables.
	env[probe.EnvDir], env["SLURM_JOB_ID"] = got[probe.EnvDir], "7"
	if next := Environment(env, paths); next[probe.EnvDir] == got[probe.EnvDir] {
		t.Error("two jobs have one folder")
	}
	env[identity.VarDisable] = "1"
	if Environment(env, paths) != nil || Environment(identity.Env{}, paths) != nil {
		t.Error("there are variables for a user who opted out, or outside any job")
	}
}
