package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/rankwatch/rankwatch/collectors/symbols"
)

// oneModule is a process whose every address is that of one module.
type oneModule struct{ *symbols.Module }

func (o oneModule) Find(uint64) (*symbols.Module, uint64) { return o.Module, 0 }

// memoryAt is bytes that start at an address.
type memoryAt struct {
	start uint64
	data  []byte
}

func (m memoryAt) ReadAt(into []byte, address int64) (int, error) {
	offset := uint64(address) - m.start
	if offset > uint64(len(m.data)) {
		return 0, io.EOF
	}
	return bytes.NewReader(m.data).ReadAt(into, int64(offset))
}

func output(t testing.TB, command ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v: %s", command, err, &stderr)
	}
	return out
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Delve's interpreter is an independent reading of the same tables.
func TestRulesAgreeWithDelveOnTheCLibrary(t *testing.T) {
	path := strings.TrimSpace(string(output(t, "cc", "-print-file-name=libc.so.6")))
	contents := bytes.NewReader(readFile(t, path))
	file, err := elf.NewFile(contents)
	if err != nil {
		t.Fatal(err)
	}
	section := file.Section(".eh_frame")
	data, _ := section.Data()
	functions, err := frame.Parse(data, binary.LittleEndian, 0, 8, section.Addr)
	if err != nil {
		t.Fatal(err)
	}
	table, compared := newTable(symbols.NewModule(path, contents)), 0
	for _, f := range functions {
		for address := f.Begin(); address < f.End(); address += 197 {
			theirs, err := f.EstablishFrame(address)
			if err != nil || theirs.CFA.Rule != frame.RuleCFA {
				continue
			}
			ours := table.rowAt(address)
			if ours == nil || ours.start != f.Begin() || uint64(ours.cfa.register) != theirs.CFA.Reg || ours.cfa.offset != theirs.CFA.Offset {
				t.Fatalf("at %#x: %+v, and delve has %+v", address, ours, theirs.CFA)
			}
			for number, r := range theirs.Regs {
				if r.Rule == frame.RuleOffset && number < registerCount && ours.registers[number] != (rule{kind: savedAt, offset: r.Offset}) {
					t.Fatalf("at %#x, register %d: %+v, and delve has %+v", address, number, ours.registers[number], r)
				}
			}
			compared++
		}
	}
	if compared < 1000 {
		t.Errorf("only %d addresses were compared", compared)
	}
}

// armProcess adds the page in which the emulator keeps the signal trampoline.
type armProcess struct{ program, trampoline *symbols.Module }

func (p armProcess) Find(address uint64) (*symbols.Module, uint64) {
	if address < 1<<24 {
		return p.program, 0
	}
	return p.trampoline, (address + 1) &^ 0xfff
}

func trampoline() *symbols.Module {
	var file bytes.Buffer
	header := elf.Header64{Phoff: 64, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG)
	_ = binary.Write(&file, binary.LittleEndian, header)
	_ = binary.Write(&file, binary.LittleEndian, elf.Prog64{Type: uint32(elf.PT_LOAD), Off: 64 + 56, Filesz: 8})
	_ = binary.Write(&file, binary.LittleEndian, []uint32{0xd2801168, 0xd4000001})
	return symbols.NewModule("[vdso]", bytes.NewReader(file.Bytes()))
}

func TestArmWithSignedReturnAddressesThroughASignal(t *testing.T) {
	program := filepath.Join(t.TempDir(), "arm")
	output(t, "aarch64-linux-gnu-gcc", "-O2", "-static", "-mbranch-protection=standard", "testdata/arm.c", "-o", program)
	dump := cursor{data: output(t, "qemu-aarch64", "-cpu", "max", program)}
	var registers Registers
	for number := range registerCount {
		registers.Set(number, dump.unsigned(8))
	}
	registers.PC = dump.unsigned(8)
	sp, _ := registers.Get(ARM64().SP)

	code := armProcess{symbols.NewModule(program, bytes.NewReader(readFile(t, program))), trampoline()}
	frames, whole := New(ARM64()).Walk(code, memoryAt{sp, dump.data}, registers)
	var names []string
	for _, f := range frames {
		if names = append(names, f.Module.Site(f.Address).Function); f.Signal {
			names[len(names)-1] = "signal"
		}
	}
	if got := strings.Join(names, " "); !whole || !strings.HasPrefix(got, "dump handler signal leaf middle main ") {
		t.Errorf("whole %v: %s", whole, got)
	}
}

func TestTheExpressionOfAPLTEntry(t *testing.T) {
	const expression = "\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22" // rsp + 8 + ((rip & 15) >= 11) << 3
	for pc, want := range map[uint64]uint64{0x1020: 0x7008, 0x102b: 0x7010} {
		registers := Registers{PC: pc}
		registers.Set(AMD64().SP, 0x7000)
		m := machine{registers: &registers}
		if got, ok := m.evaluate(expression); !ok || got != want {
			t.Errorf("at %#x: got %#x, want %#x", pc, got, want)
		}
	}
}

func FuzzWalk(f *testing.F) {
	for _, index := range []string{"--eh-frame-hdr", "--no-eh-frame-hdr"} {
		library := filepath.Join(f.TempDir(), "seed.so")
		output(f, "aarch64-linux-gnu-gcc", "-O2", "-shared", "-fPIC", "-nostdlib", "-s", "testdata/arm.c", "-o", library,
			"-Wl,-e,middle,-z,max-page-size=16,-z,norelro,"+index)
		seed := readFile(f, library)
		entry := binary.LittleEndian.Uint64(seed[24:])
		f.Add(seed, bytes.Repeat(binary.LittleEndian.AppendUint64(nil, entry+12), 32), entry+8)
	}
	f.Fuzz(func(t *testing.T, file, stack []byte, pc uint64) {
		for _, arch := range []Arch{AMD64(), ARM64()} {
			registers := Registers{PC: pc}
			for number := range registerCount {
				registers.Set(number, 0x7000)
			}
			code := oneModule{symbols.NewModule("fuzzed", bytes.NewReader(file))}
			if frames, _ := New(arch).Walk(code, memoryAt{0x7000, stack}, registers); len(frames) == 0 || len(frames) > maxDepth {
				t.Errorf("%d frames", len(frames))
			}
		}
	})
}

func FuzzProgram(f *testing.F) {
	f.Add([]byte("\x0c\x07\x08\x90\x01\x41\x0a\x0e\x10\x86\x02\x43\x0d\x06\x0b"))
	f.Add([]byte("\x0f\x0b\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22\x10\x10\x03\x77\x08\x06"))
	f.Fuzz(func(t *testing.T, program []byte) {
		fn := function{common: common{codeFactor: 1, dataFactor: -8, returnRegister: 16}, own: cursor{data: program}}
		at := Frame{}
		at.Registers.Set(AMD64().SP, 0x7000)
		if rules := fn.rowAt(64); rules != nil {
			if _, ok := New(AMD64()).step(rules, &at, memoryAt{0x7000, program}); ok && rules.cfa.kind == unchanged {
				t.Error("a frame with no address was unwound")
			}
		}
	})
}
