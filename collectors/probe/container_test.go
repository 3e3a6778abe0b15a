//go:build cluster

package probe_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestFirstProcessOfANamespaceReapsOnlyItsOwn(t *testing.T) {
	app := habits(t)
	for _, flags := range []string{"", "--mount-proc"} {
		bothWays(t, "unshare --pid --fork "+flags+" sh -c 'PMI_RANK=0 exec "+app+" reaps_every_child'", outcome{0, "reaped 1\n", ""})
		bothWays(t, "rank unshare --pid --fork "+flags+" "+app+" reaps_every_child", outcome{0, "reaped 1\n", ""})
	}
}

func TestContainerThatCannotSeeTheProbe(t *testing.T) {
	// The root has two programs, the libraries that they ask for, and nothing else.
	const inRoot = `export -f rank; unshare --mount bash -ec 'mkdir -p root/proc; mount --rbind /proc root/proc; ` +
		`cp -L --parents /bin/sh /bin/echo $(LD_PRELOAD= ldd /bin/sh /bin/echo | grep -o "/lib[^ ]*" | sort -u) root; rank "$@"' - `
	app := habits(t)
	runtime := filepath.Join(t.TempDir(), "apptainer")
	must(t, os.Link(app, runtime))
	for _, enter := range []string{app + " enters_root", runtime + " enters_root_unseen"} {
		j := bothWays(t, inRoot+enter+` root /bin/sh -c '/bin/echo inside; exit 4'`, outcome{4, "inside\n", ""})
		stdout, _ := recorded(t, j.finishedPage(), wire.Stdout)
		same(t, "recorded", stdout, "inside\n")
	}
}
