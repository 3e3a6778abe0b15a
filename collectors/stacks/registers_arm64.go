package stacks

import (
	"debug/elf"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
)

func readRegisters(tid int, _ bool) (unwind.Registers, error) {
	var r unix.PtraceRegsArm64
	if err := unix.PtraceGetRegSetArm64(tid, int(elf.NT_PRSTATUS), &r); err != nil {
		return unwind.Registers{}, err
	}
	registers := unwind.Registers{PC: r.Pc}
	for number, value := range r.Regs {
		registers.Set(number, value)
	}
	registers.Set(unwind.ARM64().SP, r.Sp)
	return registers, nil
}
