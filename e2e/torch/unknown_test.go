//go:build torch

package torch

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// selfBound copies libtorch, and has the copy bind its own symbols, as one linked with -Bsymbolic does.
func selfBound(t *testing.T) string {
	t.Helper()
	original := rig.Torch.Path("lib/libtorch_cpu.so")
	file, err := elf.Open(original)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	data, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	dynamic := file.Section(".dynamic")
	for entry := range slices.Chunk(data[dynamic.Offset:][:dynamic.Size], 16) {
		if elf.DynTag(binary.LittleEndian.Uint64(entry)) == elf.DT_RELACOUNT { // only a hint
			binary.LittleEndian.PutUint64(entry, uint64(elf.DT_SYMBOLIC))
		}
	}
	path := filepath.Join(t.TempDir(), "libtorch_cpu.so")
	if err := os.WriteFile(path, data, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestATorchThatWeCannotFollowIsLeftAloneAndSaidToBe(t *testing.T) {
	s := serve(t)
	const loadFirst = "import ctypes, runpy, sys; ctypes.CDLL(sys.argv[1]); del sys.argv[:2]; runpy.run_path(sys.argv[0], run_name='__main__')"
	job, _ := run(t, s, rig.Torch.Torchrun(t, 2, "--no-python",
		"env", "LD_LIBRARY_PATH="+rig.Torch.Path("lib"), rig.Torch.Path("bin/python"), "-c", loadFirst, selfBound(t), faults, "both_receive"))
	s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool {
		return !v.Proved && v.Kind == api.Silence && says(t, v.Summary, "at @receive") &&
			slices.ContainsFunc(v.Findings, func(f api.Finding) bool { return says(t, f.Text, "does not know this release or backend of PyTorch") })
	})
	stacks := s.Command(t, "stacks", jobID(job))
	if stacks.Wait(); !says(t, stacks.Stdout(), "both_receive at */@receive*recv") {
		t.Errorf("the stacks are:\n%s", stacks.Stdout())
	}
}

func TestAnUnknownInterpreterHasNativeFramesAndANote(t *testing.T) {
	process := rig.Start(t, rig.CleanEnv(t), rig.Conda("free-threaded").Path("bin/python"), "-c", "print(flush=True); input()")
	rig.Eventually(t, "it to start", func() (bool, any) { return process.Stdout() != "", process.Stderr() })
	if told := attach(t, process); !says(t, told, "is not an interpreter that rankwatch can read*_PyEval_EvalFrameDefault") || says(t, told, "<module>") {
		t.Errorf("attach says:\n%s", told)
	}
}
