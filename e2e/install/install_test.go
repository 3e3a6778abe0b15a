//go:build cluster

// Package install_test installs rankwatch outside the checkout, and uses it as an ordinary user.
package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

// sandbox lays overlays on the system's folders, in a mount namespace, so that
// what the script installs goes when it ends. It adds the user "newcomer".
const sandbox = `set -eu
mount -t tmpfs tmpfs "$WORK/layers"
for dir in usr etc var; do
	mkdir -p "$WORK/layers/$dir/upper" "$WORK/layers/$dir/work"
	mount -t overlay -o "lowerdir=/$dir,upperdir=$WORK/layers/$dir/upper,workdir=$WORK/layers/$dir/work" overlay "/$dir"
done
mount -t tmpfs tmpfs /run
useradd --uid 47100 --create-home --home-dir "$WORK/home" newcomer
as_newcomer() { setpriv --reuid newcomer --regid newcomer --init-groups env -i RIG_MARK="$RIG_MARK" HOME="$WORK/home" PATH=/usr/bin:/bin "$@"; }
`

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return string(out)
}

// workFolder is one that any user can enter, unlike a test's own.
func workFolder(t *testing.T) string {
	t.Helper()
	work := strings.TrimSpace(run(t, "/", "mktemp", "-d", "/tmp/rankwatch-install-XXXXXX"))
	t.Cleanup(func() { os.RemoveAll(work) })
	run(t, work, "install", "-d", "-m", "755", ".", "layers")
	return work
}

// diagnoses runs the set-up as root, and then has newcomer diagnose a real hang with the binary.
func diagnoses(t *testing.T, work, setUp, binary, tearDown string) {
	t.Helper()
	program := rig.OpenMPI.Compile(t, rig.Case(t, "skipped-allreduce"))
	run(t, work, "install", "-t", ".", program[0], rig.Path("e2e", "install", "testdata", "diagnose.sh"))
	script := sandbox + setUp + "\nas_newcomer \"$WORK/diagnose.sh\" " + binary + " \"$@\"\n" + tearDown
	command := append([]string{"unshare", "--mount", "bash", "-c", script, "sandbox"}, rig.OpenMPI.Launch(4, filepath.Join(work, "app"))...)
	p := rig.Start(t, []string{"WORK=" + work, "PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, command...)
	if status := p.Wait(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	for _, want := range []string{"47100\n", "HUNG, proved", "Rank 2", "MPI_Finalize"} {
		if !strings.Contains(p.Stdout(), want) {
			t.Errorf("no %q in what the user saw", want)
		}
	}
}

func TestTheDebianPackage(t *testing.T) {
	work := workFolder(t)
	arch := strings.TrimSpace(run(t, "/", "dpkg", "--print-architecture"))
	run(t, work, "env", "VERSION=1.2.3", rig.Path("scripts", "dist"), ".", arch)
	diagnoses(t, work, `
		dpkg --install "$WORK"/rankwatch_1.2.3*.deb
		rankwatch --version | grep -F 1.2.3
		rankwatch serve --check-config
		complaints=$(systemd-analyze verify --man=no rankwatch.service rankwatch-poll@slurm.service 2>&1)
		if grep rankwatch <<<"$complaints"; then exit 1; fi
		ls /usr/lib/rankwatch/*.so /usr/lib/systemd/system/rankwatch.service /usr/share/rankwatch/modulefile \
			/usr/share/bash-completion/completions/rankwatch "$WORK"/*.rpm "$WORK"/*.tar.gz
		test -x /usr/share/rankwatch/slurm-task-prolog -a -x /usr/share/rankwatch/sge-starter
		grep -c jackc/pgx /usr/share/doc/rankwatch/THIRD-PARTY-LICENSES`,
		"rankwatch", `
		dpkg --purge rankwatch
		test ! -e /usr/lib/rankwatch`)
}

func TestGoInstallFromAClone(t *testing.T) {
	work := workFolder(t)
	run(t, work, "git", "-c", "safe.directory=*", "clone", "--quiet", "file://"+rig.Path(), "clone")
	run(t, filepath.Join(work, "clone"), "env", "GOBIN="+work, "CGO_ENABLED=0", "go", "install", ".")
	run(t, work, "rm", "-rf", "clone")
	diagnoses(t, work, "", filepath.Join(work, "rankwatch"), "")
}
