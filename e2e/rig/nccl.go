package rig

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// SimulatedNCCL builds collectors/probe/testdata/nccl.cpp with a compiler, and returns the program.
func SimulatedNCCL(t testing.TB, compiler string) string {
	t.Helper()
	dir := t.TempDir()
	for _, flags := range [][]string{
		{"-DCUDA", "-shared", "-o", "libcuda.so"},
		{"-DLIBRARY", "-shared", "-o", "libtorch.so", "-lcuda"},
		{"-o", "nccl", "-ltorch", "-lcuda"},
	} {
		cmd := exec.Command(compiler, append([]string{Path("collectors/probe/testdata/nccl.cpp"), "-fPIC", "-pthread", "-L.", "-Wl,-rpath," + dir}, flags...)...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("compile the stand-in for NCCL: %v\n%s", err, out)
		}
	}
	return filepath.Join(dir, "nccl")
}
