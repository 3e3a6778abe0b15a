package rig

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// InMemory returns the words that run a command in a new cgroup with so much memory. It needs root.
func InMemory(t *testing.T, mib int, swap bool) []string {
	t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	parent, limit, noSwap := "/sys/fs/cgroup", "memory.max", "memory.swap.max"
	if v1 := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(own); v1 != nil {
		parent, limit, noSwap = parent+"/memory"+string(v1[1]), "memory.limit_in_bytes", "memory.swappiness"
	}
	folder := filepath.Join(parent, "rankwatch-test-"+rand.Text())
	err = errors.Join(err, os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, limit), fmt.Append(nil, mib<<20), 0o600))
	if !swap {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, noSwap), []byte("0"), 0o600))
	}
	t.Cleanup(func() {
		Eventually(t, "the cgroup to empty", func() (bool, any) {
			err := os.RemoveAll(folder)
			return err == nil, err
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return []string{"sh", "-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(folder, "cgroup.procs")}
}
