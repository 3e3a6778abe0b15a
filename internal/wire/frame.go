package wire

import (
	"cmp"
	"fmt"
	"time"
)

// Frame is one sample of one launch's ranks on one node. It stands alone: the
// collector does all remembering, and reports how long things have lasted.
//
// Durations are measured on the collector's monotonic clock, leave out time in
// which the collector itself was suspended, and are lower bounds: a state first
// seen in this sample has lasted 0.
type Frame struct {
	Launch   string
	Seq      uint64        // from 1, per launch and incarnation
	At       time.Duration // on the collector's clock
	Interval time.Duration // until the next frame, give or take a half
	// Final is set on the last frame: every rank on this node has gone.
	Final bool
	Ranks []Rank // in rising order
}

// Phase is how far a rank has come with MPI.
type Phase uint8

// The phases.
const (
	BeforeInit   Phase = iota // MPI_Init has not been called; it may never be
	Initializing              // inside MPI_Init or MPI_Session_init
	Active
	Finalizing // inside MPI_Finalize
	Finalized
	Unseen // the probe cannot see this process's MPI calls
)

// ProcState is the kernel's state of a process or thread.
type ProcState uint8

// The states, after /proc.
const (
	ProcUnknown  ProcState = iota
	ProcRunning            // R
	ProcSleeping           // S
	ProcInKernel           // D
	ProcStopped            // T or t
	ProcExited             // gone, with Rank.Exit as its status
	ProcKilled             // gone, by signal number Rank.Exit
	ProcVanished           // gone, and how is not known
)

// Gone reports whether the process has ended.
func (s ProcState) Gone() bool { return s >= ProcExited }

// Rank is one rank's heartbeat. All but Detail is kept as history.
type Rank struct {
	Rank  int32 // in MPI_COMM_WORLD
	Phase Phase
	State ProcState
	Exit  uint8
	// Torch is set for a rank of PyTorch's, whose Phase goes by init_process_group.
	Torch bool

	// Activity is that of the thread that has waited longest in MPI, or else of
	// the thread that initialized MPI.
	Activity

	// Idle is the time since any thread entered or left a blocking MPI call,
	// started an operation or polled with success.
	Idle        time.Duration
	SinceOutput time.Duration // since it wrote to stdout or stderr
	SinceFileIO time.Duration // since it read or wrote a file other than those
	SinceCPU    time.Duration // since it used more than a trace of CPU

	CPU      uint16 // percent of one core over the last interval
	RSSMiB   uint32
	ReadKiB  uint32 // per second, over the last interval
	WriteKiB uint32

	// BetweenPolls is set if Polling is, and the sample found the rank at other work.
	BetweenPolls bool

	Counter
	Costs Costs

	// Detail is kept only for a node's latest frame, so it is nil in history.
	// It is also nil for a rank with no probe and nothing to add.
	Detail *Detail
}

// Counter is the application's own count of its progress, read from a rank's output.
type Counter struct {
	HasStep bool
	// Step and Fraction are the two parts of its value. Simulated time has a fraction.
	Step      int64
	Fraction  float64
	SinceStep time.Duration
	// Unit is a word from the collector's own list, such as "cycle", and never the job's
	// text. It is empty if the job's pattern found the number.
	Unit      string
	Total     float64 // the value at which it ends, or 0
	PerSecond float64 // over the last minute or two, or 0
	// LongestStep is the longest pause between steps as they arrived. It is 0 unless
	// they have a rhythm: until several have come, and once the program has moved on.
	LongestStep time.Duration
}

// Value is the number that was printed.
func (c *Counter) Value() float64 { return float64(c.Step) + c.Fraction }

// Activity is the MPI call that a thread is in.
type Activity struct {
	Call string // the C name, such as "MPI_Allreduce"; empty outside MPI
	Kind Kind
	// Polling is set while Call (a Test, an Iprobe, or a read of one place in a window) is
	// repeated without success, whether or not the sample caught the thread inside it.
	Polling bool
	// Comm and Position are those of the collective that the thread is in, or
	// else of the last one that it entered. Position counts from 1.
	Comm     CommID
	Position uint64
	// Site is that of Call, or else of the last call. If Here is set, the thread is in no
	// call, and it is the line that an interpreter is at now.
	Site Site
	Here bool
	// For is how long it has been in this very call or run of failed polls, or,
	// with no Call, outside MPI.
	For time.Duration
}

// Kind is what sort of thing a call or an operation is.
type Kind uint8

// The kinds. WaitAll and WaitAny are only ever the kind of a call, not of an Op.
const (
	NoKind     Kind = iota
	Collective      // also constructors, fences and collective file I/O
	Neighbour       // a neighbourhood collective: ordered like one, but needs only some members
	Send
	Receive  // also a probe
	OneSided // a lock, flush or epoch; Peer is the target if there is one
	Local    // needs no other rank as far as is known, such as independent file I/O
	Init
	Finalize
	WaitAll // needs all of Thread.Ops: Wait, Waitall, Test, Testall, Sendrecv
	WaitAny // needs one of them: Waitany, Waitsome, Testany, Testsome
)

// Site is the place in the application that made a call.
type Site struct {
	Function string `json:"function,omitempty"` // or "module+0x1f2e" with no symbols
	File     string `json:"file,omitempty"`
	Line     int32  `json:"line,omitempty"`
}

// String is "solve at solver.f90:88", or as much of that as is known.
func (s Site) String() string {
	source := s.File
	if s.Line != 0 {
		source = fmt.Sprintf("%s:%d", s.File, s.Line)
	}
	if s.File == "" || s.Function == "" {
		return cmp.Or(s.Function, source)
	}
	return s.Function + " at " + source
}
