package symbols

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func run(t testing.TB, folder, script string) {
	t.Helper()
	source, _ := filepath.Abs("testdata/caller.cpp")
	command := exec.Command("sh", "-ec", script, "sh", source)
	command.Dir = folder
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// startCaller returns the pid of ./caller and the address that it prints.
func startCaller(t *testing.T, folder string) (pid int, address uint64) {
	t.Helper()
	command := exec.Command(filepath.Join(folder, "caller"))
	stdin, _ := command.StdinPipe()
	stdout, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = command.Wait()
	})
	if _, err := fmt.Fscan(stdout, &address); err != nil {
		t.Fatal(err)
	}
	return command.Process.Pid, address
}

func lookUp(t *testing.T, pid int, address uint64) wire.Site {
	t.Helper()
	sites := NewSites(&Table{})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if site := sites.Lookup(pid, address); site.Function != "" {
			return site
		}
	}
	t.Fatal("the call site got no name")
	return wire.Site{}
}

func TestCallSites(t *testing.T) {
	const function = "solver::Grid<int>::exchange"
	full, nameOnly := wire.Site{Function: function, File: "caller.cpp", Line: 13}, wire.Site{Function: function}
	const split = "; objcopy --only-keep-debug caller caller.debug; strip caller; objcopy --add-gnu-debuglink=caller.debug caller"
	for name, c := range map[string]struct {
		build string
		want  wire.Site
	}{
		"optimized":           {"-g -O2", full},
		"DWARF 4, compressed": {"-gdwarf-4 -gz -no-pie", full},
		"separate debug file": {"-g -Wl,--build-id" + split, full},
		"no debug file":       {"", nameOnly},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			run(t, folder, `c++ "$1" -o caller `+c.build)
			pid, address := startCaller(t, folder)
			run(t, folder, "rm caller")
			if got := lookUp(t, pid, address); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
	t.Run("a stale debug file is not believed", func(t *testing.T) {
		folder := t.TempDir()
		run(t, folder, `c++ "$1" -o caller -g -Wl,--build-id`+split+`; c++ "$1" -g -O1 -Wl,--build-id -o caller.debug`)
		pid, address := startCaller(t, folder)
		if got := lookUp(t, pid, address); !strings.HasPrefix(got.Function, "caller+0x") || got.File != "" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAFileCutShortUnderItsMappingGivesNoLines(t *testing.T) {
	folder := t.TempDir()
	run(t, folder, `c++ "$1" -g -o caller`)
	file, err := os.OpenFile(filepath.Join(folder, "caller"), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	module := NewModule(file.Name(), file)
	entry := module.image.elf.Entry
	module.Site(entry)
	if err := file.Truncate(0); err != nil {
		t.Fatal(err)
	}
	for address := entry; address < entry+512; address += 16 {
		if site := module.Site(address); site.File != "" {
			t.Errorf("got %+v from an empty file", site)
		}
	}
}

func TestReadable(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZN9LAMMPS_NS6Verlet3runEi":      "LAMMPS_NS::Verlet::run",
		"__solver_MOD_exchange":           "solver::exchange",
		"__solver_MOD_exchange._omp_fn.0": "solver::exchange",
		"solver_mp_exchange_":             "solver::exchange",
		"_QMsolverPexchange":              "solver::exchange",
		"dgemm_":                          "dgemm",
		"MAIN__":                          "MAIN",
		"__libc_start_main":               "__libc_start_main",
		"_Znonsense":                      "_Znonsense",
		"bad\xff":                         "bad?",
	} {
		if got := Readable(symbol); got != want {
			t.Errorf("Readable(%q) = %q, want %q", symbol, got, want)
		}
	}
}

func FuzzModule(f *testing.F) {
	for _, flags := range []string{"-g", "-gdwarf-4 -gz"} {
		folder := f.TempDir()
		run(f, folder, `c++ "$1" -o caller -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro,-e,main `+flags)
		seed, _ := os.ReadFile(filepath.Join(folder, "caller"))
		f.Add(seed, parseELF(bytes.NewReader(seed)).Entry)
	}
	f.Fuzz(func(t *testing.T, file []byte, address uint64) {
		module := NewModule("/fuzzed", bytes.NewReader(file))
		defer module.trim()
		if site := module.Site(address); len(site.Function) > 2*maxReadable {
			t.Errorf("a name of %d bytes", len(site.Function))
		}
		module.variable("stdout")
		module.UnwindTables()
		_, _ = module.ReadAt(make([]byte, 8), int64(address))
	})
}
