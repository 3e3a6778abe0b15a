//go:build cluster

package probe_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/probe"
)

// The smallest file system has no room for a page, the next none for its tables, and the largest none for the output.
func TestFullSharedMemory(t *testing.T) {
	for size, pages := range map[string]int{"16k": 0, "36k": 1, "44k": 1, "64k": 1, "400k": 1} {
		t.Run(size, func(t *testing.T) {
			mount := t.TempDir()
			must(t, syscall.Mount("tmpfs", mount, "tmpfs", 0, "size="+size))
			t.Cleanup(func() { must(t, syscall.Unmount(mount, syscall.MNT_DETACH)) })
			j := mpich().launch(t, 1, "sh", "-c", "head -c 3000000 /dev/zero; exec "+mpich().scenes(t)+" finish")
			j.folder = filepath.Join(mount, "job")
			same(t, "status", j.with(probe.EnvDir+"="+j.folder).start().wait(), 0)
			same(t, "bytes", len(j.stdout.String()), 3000000+len("rank 0, unflushed"))
			same(t, "pages", len(j.open()), pages)
		})
	}
}
