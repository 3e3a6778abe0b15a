//go:build torch

package main

import (
	"debug/elf"
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

// bindings returns the symbols that a library defines, and whether it reaches each through the loader.
func bindings(t *testing.T, path string) map[string]bool {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if symbolic, _ := file.DynValue(elf.DT_SYMBOLIC); err != nil || len(symbolic) > 0 {
		t.Fatalf("%s binds its own symbols, or has none: %v", path, err)
	}
	relocated := map[uint32]bool{}
	for _, section := range file.Sections {
		if section.Type != elf.SHT_RELA { //nolint:misspell // it is ELF's name
			continue
		}
		data, err := section.Data()
		if err != nil {
			t.Fatal(err)
		}
		for entry := range slices.Chunk(data, 24) {
			relocated[elf.R_SYM64(binary.LittleEndian.Uint64(entry[8:]))] = true
		}
	}
	found := map[string]bool{}
	for i, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF {
			found[symbol.Name] = relocated[uint32(i+1)]
		}
	}
	return found
}

var hook = regexp.MustCompile(`(?m)^HOOK\(\d+, (\w+), (\w+), (\w+)`)

// Each role, and each call of each backend, must have a symbol that the library calls by name.
func TestTheTableFitsACUDABuild(t *testing.T) {
	cuda := rig.Conda("libtorch-cuda")
	libraries := []map[string]bool{bindings(t, cuda.Path("lib/libtorch_cuda.so")), bindings(t, cuda.Path("lib/libtorch_cpu.so"))}
	bound := map[string]bool{}
	for _, row := range hook.FindAllStringSubmatch(torchHooks(), -1) {
		what := row[2] + " " + row[3]
		if strings.Contains(row[1], "NCCL") {
			what += " of NCCL"
		}
		bound[what] = bound[what] || libraries[0][row[1]] || libraries[1][row[1]]
	}
	delete(bound, "gloo_method CALL_ALL_TO_ALL") // Gloo has it from a later release
	for what, ok := range bound {
		if !ok {
			t.Errorf("nothing is bound for %s", what)
		}
	}
	if len(bound) < 40 {
		t.Errorf("only %d were checked", len(bound))
	}
}

func TestEveryRowIsOfSomeRelease(t *testing.T) {
	known := bindings(t, rig.Conda("libtorch-cuda").Path("lib/libtorch_cuda.so"))
	for _, torch := range rig.Torches() {
		for symbol := range bindings(t, torch.Path("lib/libtorch_cpu.so")) {
			known[symbol], known[strings.Replace(symbol, "Gloo", "NCCL", 1)] = true, true
		}
	}
	// conda-forge has neither the old ABI of strings nor, among these, a release that passes the error by value.
	elsewhere := regexp.MustCompile(`(E|ERK)Ss|GlooErrorENSt15`)
	for _, row := range hook.FindAllStringSubmatch(torchHooks(), -1) {
		if _, defined := known[row[1]]; !defined && !elsewhere.MatchString(row[1]) {
			t.Errorf("no release has %s", row[1])
		}
	}
}
