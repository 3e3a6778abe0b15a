package calls

import "github.com/rankwatch/rankwatch/internal/wire"

// Runtime is a library through which ranks work together.
type Runtime string

// The runtimes whose calls the probe records.
const (
	MPI   Runtime = "mpi"
	Torch Runtime = "torch"
)

// TorchLibrary starts PyTorch's part of a roster's library.
const TorchLibrary = "PyTorch"

// RuntimeOf tells whose words fit a rank. With both, that is PyTorch.
func RuntimeOf(rank *wire.Rank) Runtime {
	if rank.Torch {
		return Torch
	}
	return MPI
}

// Words are a runtime's own for what all have.
type Words struct {
	Name string // of what a rank is inside or outside
	Init string
	Call string // any one, after "a" or "the"
}

// Words are MPI's for a runtime that is not known.
func (r Runtime) Words() Words {
	if r == Torch {
		return Words{"torch.distributed", "init_process_group", "torch.distributed call"}
	}
	return Words{"MPI", "MPI_Init", "MPI call"}
}
