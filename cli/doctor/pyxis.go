package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
)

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
