package rig

import (
	"net"
	"strconv"
	"testing"
)

// Conda is an environment that `make test-torch` installs, by its name.
type Conda string

// Torch is the release of PyTorch that most tests use. It has mpi4py and MPICH too.
const Torch Conda = "torch-2.13"

// Torches are all the releases.
func Torches() []Conda { return []Conda{"torch-2.6", "torch-2.9", Torch, "torch-2.14"} }

// Path returns the full name of a file in it.
func (c Conda) Path(file string) string { return Path(".tools", "conda", string(c), file) }

// Python is the command line that runs its interpreter, with Gloo on this machine's loopback.
func (c Conda) Python(arguments ...string) []string {
	return append([]string{"env", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", c.Path("bin/python")}, arguments...)
}

// Torchrun is the same for torchrun, on one node.
func (c Conda) Torchrun(t testing.TB, ranks int, arguments ...string) []string {
	t.Helper()
	options := []string{c.Path("bin/torchrun"), "--master-addr", "127.0.0.1", "--master-port", FreePort(t), "--nproc-per-node", strconv.Itoa(ranks)}
	return c.Python(append(options, arguments...)...)
}

// FreePort is that of a FreeAddress on the loopback.
func FreePort(t testing.TB) string {
	t.Helper()
	_, port, _ := net.SplitHostPort(FreeAddress(t, "127.0.0.1")) // it is well formed
	return port
}
