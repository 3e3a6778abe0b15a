package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

// TestSetUpForPyxis plays enroot's part: it makes the mounts' targets, as links in a folder.
func TestSetUpForPyxis(t *testing.T) {
	site := t.TempDir()
	env := append(rig.CleanEnv(t), "SITE="+site, "RW="+rig.Binary(t), "RANKWATCH_SERVER=http://"+rig.FreeAddress(t, "127.0.0.1"),
		"RANKWATCH_PROBE_DIR="+site+"/probe", "SLURM_CONF=/dev/null", "ENROOT_SYSCONF_PATH="+site, "RANKWATCH_MUNGE_SOCKET=/no/such/socket")
	sh := func(script string, more ...string) string {
		t.Helper()
		process := rig.Start(t, slices.Concat(env, more), "sh", "-ec", `cd "$SITE"; `+script)
		if process.Wait() != 0 {
			t.Fatalf("%s: %s", script, process.Stderr())
		}
		return process.Stdout()
	}
	sh(`mkdir bin mounts.d; $RW hook install-probe probe; $RW hook slurm >prolog
		printf '#!/bin/sh\necho "TaskProlog = $SITE/prolog"\n' >bin/scontrol
		printf '#!/bin/sh\necho "slurm $RELEASE"; echo "  --container-image=PATH  [pyxis] the image"\n' >bin/srun
		chmod a+rx prolog bin/* . ..`)
	wantDoctor := func(release, want string) {
		t.Helper()
		if report := sh(`PATH=$SITE/bin $RW doctor || true`, "RELEASE="+release); !strings.Contains(report, want) {
			t.Errorf("with Slurm %s, want %q:\n%s", release, want, report)
		}
	}
	wantDoctor("25.05.2", "rankwatch hook enroot "+site+"/prolog")
	mounts := sh(`$RW hook enroot "$SITE/prolog" | tee mounts.d/rankwatch.fstab`)
	wantDoctor("25.05.2", "containers get the hook and the probe")
	wantDoctor("24.11.3", "Upgrade to Slurm")

	root := t.TempDir()
	for line := range strings.Lines(mounts) {
		if fields := strings.Fields(line); strings.HasPrefix(fields[1], site+"/prolog") {
			if err := os.Symlink(fields[0], filepath.Join(root, filepath.Base(fields[1]))); err != nil {
				t.Fatal(err)
			}
		}
	}
	exports := sh("env -i SLURM_JOB_ID=7 SLURM_STEP_ID=0 " + root + "/prolog")
	if !strings.Contains(exports, "export LD_PRELOAD="+site+"/probe/") || !strings.Contains(exports, "export RANKWATCH_SERVER=http") {
		t.Errorf("in a container, the prolog prints %q", exports)
	}
}
