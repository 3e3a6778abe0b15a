package doctor

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/command"
)

// launchesPrologWithStepd matches the releases that start a TaskProlog through
// slurmstepd, which no image has.
var launchesPrologWithStepd = regexp.MustCompile(` (24\.11\.[0-6]|25\.05\.[01])\b`)

// checkPyxis finds what would make the hook fail a task that runs in a container.
func checkPyxis(ctx context.Context, env identity.Env, prolog string) []Finding {
	const t topic = "pyxis"
	help, _ := command.Output(ctx, nil, "srun", "--help") // with no srun there is no pyxis
	settings, err := hook.ReadSettings(prolog)
	if err != nil || !bytes.Contains(help, []byte("[pyxis]")) {
		return nil
	}
	version, _ := command.Output(ctx, nil, "srun", "--version")
	if release := launchesPrologWithStepd.FindSubmatch(version); release != nil {
		return []Finding{t.fail("Upgrade to Slurm 24.11.7 or 25.05.2; until then take the TaskProlog out, and use `rankwatch run`.",
			"Slurm %s fails every task in a container if there is any TaskProlog", release[1])}
	}

	folder := filepath.Join(cmp.Or(env["ENROOT_SYSCONF_PATH"], "/etc/enroot"), "mounts.d")
	files, _ := filepath.Glob(filepath.Join(folder, "*.fstab")) // a bad pattern finds none
	var mounted string
	for _, file := range files {
		text, _ := os.ReadFile(file) // then enroot cannot read it either
		mounted += "\n" + string(text)
	}
	for line := range strings.Lines(hook.Mounts(prolog, settings)) {
		if fields := strings.Fields(line); fields[0] != "#" && !strings.Contains(mounted, "\n"+fields[0]+" "+fields[1]+" ") {
			return []Finding{t.fail("Run `rankwatch hook enroot "+prolog+" >"+folder+"/rankwatch.fstab` on each node.",
				"containers do not get %s, so their tasks fail or run unwatched", fields[1])}
		}
	}
	if library := filepath.Join(settings.ProbeFolder(), probe.FileName()); !openToAll(library) {
		return []Finding{t.fail("Run `rankwatch hook install-probe "+settings.ProbeFolder()+"`.", "containers need %s, which not all users can run here", library)}
	}
	return []Finding{t.ok("containers get the hook and the probe")}
}
