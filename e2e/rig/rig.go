// Package rig drives the real binary, real Postgres and real MPI for end-to-end
// tests. Whatever it starts ends with the test.
package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for an event. It is far more than any needs,
// so that a busy machine fails no test.
const Patience = 90 * time.Second

var root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != "/" && dir != "."; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
})

// Path returns the full name of a file in the repository.
func Path(parts ...string) string { return filepath.Join(root(), filepath.Join(parts...)) }

// build links at most once for all test packages: go build leaves an output
// alone if it is up to date, and the lock keeps two from writing it at once.
var build = sync.OnceValues(func() ([]byte, error) {
	if err := os.MkdirAll(Path(".tools"), 0o755); err != nil {
		return nil, err
	}
	cmd := exec.Command("flock", Path(".tools", "build.lock"), "go", "build", "-o", Path(".tools", "rankwatch"), ".")
	cmd.Dir = root()
	return cmd.CombinedOutput()
})

// Binary returns the path of rankwatch, built from the working tree.
func Binary(t testing.TB) string {
	t.Helper()
	if out, err := build(); err != nil {
		t.Fatalf("build rankwatch: %v\n%s", err, out)
	}
	return Path(".tools", "rankwatch")
}

// Eventually waits until check returns true. On a timeout it fails the test with
// check's last account of what it saw.
func Eventually(t testing.TB, what string, check func() (ok bool, saw any)) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		ok, saw := check()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s; last saw: %+v", what, saw)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// CleanEnv is this process's environment with a new home and without whatever
// would point rankwatch at the developer's own server or files.
func CleanEnv(t testing.TB) []string {
	t.Helper()
	env := []string{"HOME=" + t.TempDir(), "UCX_TLS=self,sm"}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name != "HOME" && name != "UCX_TLS" && !strings.HasPrefix(name, "RANKWATCH_") && !strings.HasPrefix(name, "XDG_") {
			env = append(env, variable)
		}
	}
	return env
}
