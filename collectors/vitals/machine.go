package vitals

import (
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// MachineOf describes what this node gives a rank with that environment.
func MachineOf(pid int, env identity.Env) wire.Machine {
	limit := proc.MemoryLimit(pid)
	if s, ok := all.Of(env); ok {
		if granted := s.GrantedMemory(env, pid); granted > 0 {
			limit = min(limit, granted)
		}
	}
	machine := wire.Machine{MemoryMiB: int32(limit >> 20), Limited: limit < proc.NodeMemory(), CoreThreads: int16(proc.CoreThreads())}
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"} {
		machine.GPU = machine.GPU || env[name] != "" && env[name] != "NoDevFiles"
	}
	return machine
}
