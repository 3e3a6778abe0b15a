package wire

import "time"

// Death is how a rank ended, unless it finished its work. A rank that aborts has one
// while it is still there.
type Death struct {
	// Ago is the time from the first sign of it to the frame, to the microsecond.
	Ago     time.Duration
	Cause   Cause
	EndedBy EndedBy
	// Outlived says that mpirun, its daemon or torchrun was its parent, and was unharmed when it was seen dead.
	Outlived bool
	// Code is MPI_Abort's.
	Code int32
	// Signal is the one that its backtrace names, for a kernel that does not tell.
	Signal uint8
	// LinksMPI is set if its program has an MPI library.
	LinksMPI bool
	// MemoryMiB is what it last held. LimitMiB, of OutOfMemory, is its cgroup's limit, or 0.
	MemoryMiB, LimitMiB uint32

	// LastCall is its last MPI call, and Inside is set if that had not returned.
	LastCall string
	LastSite Site
	Inside   bool
	// Left says that it had closed a process group of PyTorch's, with no call failed, and had issued nothing since.
	Left bool
	// Message is set if its last call was a send or a receive of PyTorch's that failed.
	Message FailedMessage

	// Site is the place in the program of its MPI_Abort, or the innermost in Stack.
	Site Site
	// Exception is the type of the one that it printed last, and never its message.
	Exception string
	// Stack is the backtrace that it printed, innermost first.
	Stack []Site
}

// FailedMessage is a send or a receive that ended in an error. Comm is 0 if there is none.
type FailedMessage struct {
	Comm CommID
	Peer int32 // rank in Comm, or Any
	// Awaited says that it had been under way, so that the error may be a timeout.
	Awaited bool
}

// MaxDeathFrames bounds Death.Stack.
const MaxDeathFrames = 32

// Cause is what ended a rank. If it is 0, the rank's state and exit status say all that is known.
type Cause uint8

// The causes.
const (
	Aborted     Cause = iota + 1 // it called MPI_Abort
	MPIError                     // its MPI library asked the launcher to abort
	OutOfMemory                  // it was killed as its cgroup counted an out-of-memory kill
)

// EndedBy says who had set about ending a rank before it ended. It is 0 if nobody was seen to.
type EndedBy uint8

// Who ends ranks.
const (
	ByLauncher EndedBy = iota + 1
	WithJob            // all of the job's processes were signalled, or its launcher had gone
)
