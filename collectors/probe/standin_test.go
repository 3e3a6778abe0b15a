package probe_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// standIn builds a program on testdata's stand-in for an MPI.
func standIn(t *testing.T, compiler string) string {
	t.Helper()
	library := compile(t, []string{compiler}, "standin.c", "-shared", "-fPIC")
	return compile(t, []string{compiler}, "standin.c", "-DPROGRAM", library)
}

// runStandIn lets the program go on until it blocks, and then to its end.
func runStandIn(t *testing.T, j *job) (blocked probe.Snapshot) {
	t.Helper()
	stdin := j.feed()
	j.start().until("it blocks", func() bool { return j.stdout.String() != "" })
	blocked = snapshot(t, j.page())
	must(t, stdin.Close())
	same(t, "status", j.wait(), 3)
	stdout, _ := recorded(t, j.finishedPage(), wire.Stdout)
	same(t, "arguments, as they arrived", stdout, "3 7 11 34 44000000\n")
	return blocked
}

func TestUnknownMPIIsLeftAlone(t *testing.T) {
	j := newJob(t, standIn(t, "gcc")).with("PMI_RANK=0", "STANDIN_VERSION=Homemade MPI 0.1\nbuilt today")
	rank := runStandIn(t, j)
	same(t, "what is known", [4]any{rank.Phase, rank.Unrecognised, rank.Library, len(rank.Threads)},
		[4]any{wire.Unseen, true, "Homemade MPI 0.1", 0})
}

func TestArm64UnderEmulation(t *testing.T) {
	library, err := filepath.Abs("prebuilt/arm64.so")
	must(t, err)
	j := newJob(t, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_PRELOAD="+library, standIn(t, "aarch64-linux-gnu-gcc"))
	rank := runStandIn(t, j.with("LD_PRELOAD=", "PMI_RANK=0", "STANDIN_VERSION=MPICH stand-in"))
	same(t, "ops", rank.Threads[0].Ops, []wire.Op{
		message("MPI_Sendrecv", wire.Send, 0, 7, 12), message("MPI_Sendrecv", wire.Receive, 0, 34, 44),
	})
}

// Run as a program, the library has no loader to relocate it.
func TestArm64AsAProgram(t *testing.T) {
	data, err := os.ReadFile("prebuilt/arm64.so")
	must(t, err)
	library := filepath.Join(t.TempDir(), "arm64.so")
	must(t, os.WriteFile(library, data, 0o755))
	j := newJob(t, "qemu-aarch64", "-0", "rankwatch-exec", library, library, "/bin/echo", "echo", "out")
	same(t, "status", j.with("LD_PRELOAD=").start().wait(), 0)
	stdout, _ := recorded(t, j.finishedPage(), wire.Stdout)
	same(t, "passed on and recorded", [2]string{j.stdout.String(), stdout}, [2]string{"out\n", "out\n"})
}

// A library that asks for a symbol version keeps programs from starting on an
// older glibc, and one that needs a symbol, on another C library.
func TestLibraryAsksLittleOfTheSystem(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		file, err := os.Open("prebuilt/" + arch + ".so")
		must(t, err)
		defer file.Close()
		library, err := elf.NewFile(file)
		must(t, err)
		needed, err := library.ImportedLibraries()
		must(t, err)
		same(t, "libraries", needed, []string{"libc.so.6"})
		symbols, err := library.DynamicSymbols()
		must(t, err)
		imported := 0
		for _, symbol := range symbols {
			if symbol.Section != elf.SHN_UNDEF {
				continue
			}
			imported++
			same(t, "version and binding of "+symbol.Name, [2]any{symbol.Version, elf.ST_BIND(symbol.Info)}, [2]any{"", elf.STB_WEAK})
		}
		same(t, "it imports something", imported > 0, true)
	}
}
