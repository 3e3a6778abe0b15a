package rig

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// MPI is an installed implementation, named as Debian names its commands.
type MPI string

// The implementations.
const (
	OpenMPI MPI = "openmpi"
	MPICH   MPI = "mpich"
)

// Both are the implementations that every test machine has.
func Both() []MPI { return []MPI{OpenMPI, MPICH} }

// Launch is the command line that runs a program on this machine's loopback.
// Ranks are not bound to cores, which they would share with other tests.
func (m MPI) Launch(ranks int, program ...string) []string {
	launcher := "mpirun.mpich -iface lo"
	if m == OpenMPI {
		launcher = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1" +
			" --mca btl self,vader --mca oob_tcp_if_include lo"
	}
	return append(append(strings.Fields(launcher), "-n", strconv.Itoa(ranks)), program...)
}

// Compile builds a C, C++ or Fortran source with debug information, and returns
// the command that runs it. For a Python source it returns only the command.
func (m MPI) Compile(t testing.TB, source string, flags ...string) []string {
	t.Helper()
	source, err := filepath.Abs(source)
	if err != nil {
		t.Fatal(err)
	}
	if filepath.Ext(source) == ".py" {
		return []string{"/usr/bin/python3", source}
	}
	compiler := map[string]string{".c": "mpicc.", ".cpp": "mpicxx.", ".f90": "mpif90.", ".f": "mpif90."}[filepath.Ext(source)]
	dir := t.TempDir()
	program := filepath.Join(dir, "app")
	cmd := exec.Command(compiler+string(m), append([]string{"-g", "-O0", "-pthread", source, "-o", program}, flags...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("compile %s: %v\n%s", source, err, out)
	}
	return []string{program}
}

// Case returns the source file of one of the hang cases.
func Case(t testing.TB, name string) string {
	t.Helper()
	sources, _ := filepath.Glob(Path("e2e", "hangs", "testdata", name, "main.*"))
	if len(sources) != 1 {
		t.Fatalf("there is no hang case %q", name)
	}
	return sources[0]
}
