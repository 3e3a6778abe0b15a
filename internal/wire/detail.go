package wire

import "time"

// CommID names a communicator, window or file, and is the same in all of its
// members. Zero means none, or one that the probe could not follow.
type CommID uint64

// World is MPI_COMM_WORLD.
const World CommID = 1

// Values of Op.Peer, Op.Tag and Op.Root that are the same for every MPI.
const (
	Any  int32 = -1 // MPI_ANY_SOURCE, MPI_ANY_TAG
	None int32 = -2 // does not apply, or is not known
)

// Detail is what a diagnosis needs beyond the heartbeat.
type Detail struct {
	// Comms are the communicators that the rank belongs to. It is always filled.
	Comms []Comm
	// CommsCut is set if the rank has more than the probe or a frame can hold.
	CommsCut bool

	// MultiThreaded is set if a thread other than those waiting could still
	// call MPI. No proof passes through such a rank.
	MultiThreaded bool
	// Recovers is set if an error need not end the rank, so that a call may return
	// when a peer dies. Revocable is set if another rank could then also make it return.
	Recovers, Revocable bool
	// Overflow has the limits that the rank has passed.
	Overflow Overflow
	// Doubts keep any proof from passing through the rank.
	Doubts Doubts
	// Exception is the type of one that has ended the program at RaisedAt, while its process has not.
	Exception string
	RaisedAt  Site
	// Loop has the calls that the rank was most often seen to make since its steps paused.
	Loop []Op

	// The rest is filled only when some thread has stood still since the
	// previous sample, or the rank is stopped or gone; Full says so.
	Full    bool
	Threads []Thread // those that have called MPI, and the main thread
	// Pending are the requests started and not yet seen to complete.
	Pending    []Op
	PendingCut bool
	// Traffic counts the rank's messages. TrafficCut is set if some went
	// uncounted, so that no message in flight can be ruled out.
	Traffic    []Traffic
	TrafficCut bool
	// ExactTags is set if the tag of every message received was known, so that the sums add up.
	ExactTags bool
	// Unstarted are persistent requests that were never started.
	Unstarted []Op
	Relatives []Relative

	// Death is there whether or not Full is set.
	Death *Death
}

// Overflow is a set of limits on what is recorded of a rank.
type Overflow uint8

// The limits.
const (
	TooManyThreads Overflow = 1 << iota
	TooManyComms
	TooManyRequests
	TooManyPeers
	TooMuchForFrame // a list was cut to fit in a batch
)

// Doubts is a set of reasons for which a rank's waits are not certain.
type Doubts uint8

// The reasons.
const (
	OnGPU        Doubts = 1 << iota // it has a group on NCCL
	UnseenWork                      // it has issued work whose end cannot be seen, as into a CUDA graph
	WaitInferred                    // only its stack shows that it waits
)

// Relative is another process that says what a rank waits for, or has left behind.
type Relative struct {
	Relation        Relation
	Name            string
	PID             int32
	State           ProcState
	Syscall, Target string // as of a Thread
	// For is the time since the rank ended, and Idle that since this process, or one
	// below it, computed or used a file. A Child has neither.
	For, Idle time.Duration
	// A Child that runs Python has the line that it is at, and a Role such as "DataLoader worker".
	Role string
	Site Site
}

// Relation is what a process is to a rank.
type Relation uint8

// The relations. A rank has a Launcher only once it has ended.
const (
	Child    Relation = iota + 1 // the program at the end of the line that it waits for
	Launcher                     // which has not ended
	Holder                       // which it left behind, with a pipe that the launcher reads
)

// Relative returns the rank's process of that relation, or nil. The detail may be nil.
func (d *Detail) Relative(relation Relation) *Relative {
	for i := 0; d != nil && i < len(d.Relatives); i++ {
		if d.Relatives[i].Relation == relation {
			return &d.Relatives[i]
		}
	}
	return nil
}

// Thread is one thread of a rank.
type Thread struct {
	TID int32
	Activity
	// Ops is what the call waits for: the call itself if it is blocking, both
	// halves of a Sendrecv, the requests behind a Wait or Test.
	Ops []Op
	// OpsCut is set if it also waits for something that is not in Ops, or may be
	// running the program's own code from inside the call.
	OpsCut bool

	State ProcState
	// SinceCPU is the time since the thread used more than a trace of CPU. Outside MPI
	// it is since the thread, or a child that it waits for, last woke.
	SinceCPU time.Duration
	Syscall  string // such as "read", while it is blocked in one
	// Target is what the system call is on: "stdin", a path, "pipe", "socket".
	Target string
	Wchan  string
	Main   bool // the process began with it
	// Timed is set if it, or a child that it waits for, sleeps with a time limit.
	Timed bool
	// Joins is set if it waits for another thread to end.
	Joins bool
	// Woken is set if it has been seen to wake since the rank's other threads began to call MPI.
	Woken bool
	// Computes is set if it spends most of its time on work between its calls or polls.
	Computes bool
	// Signal is the fatal signal whose handler it is in, or 0.
	Signal uint8
}

// Op is one operation: a collective, a send, a receive.
type Op struct {
	Call     string // that started it: "MPI_Irecv", not "MPI_Wait"
	Kind     Kind   // Local once it has been cancelled
	Comm     CommID
	Position uint64 // of a collective on Comm; 0 for a persistent one, which has no order
	Root     int32  // rank in Comm, or None
	Peer     int32  // rank in Comm (its other group, if it has two), Any or None
	Tag      int32  // or Any, or None
	Bytes    int64  // -1 if not known
	Site     Site   // of Call, if that made a request
}

// Comm is one rank's view of a communicator. The server joins these views.
type Comm struct {
	ID   CommID
	Name string // as set by the application, or made from its origin; may be empty
	Size int32  // of the rank's own group
	Rank int32  // in that group
	// RemoteSize is not zero for an intercommunicator. Side, 0 or 1, then says
	// which of the two groups the rank is in.
	RemoteSize int32
	Side       uint8
	// Position is the number of collectives that the rank has entered on it.
	Position uint64
	// Recent are the last few of them, oldest first, ending at Position. It is
	// filled when Detail.Full is.
	Recent []Step
	// Failures counts those that returned an error. Members whose counts differ may
	// be at one collective under different positions.
	Failures uint32
	Reach    Reach
}

// Reach says whether a communicator has members in other launches.
type Reach uint8

// The reaches.
const (
	Inside  Reach = iota
	Outside       // it may, and they know it by another id
	// Spawned is one between a launch and another that it spawned, with one id in both.
	// Side 0 is the parents'.
	Spawned
)

// Step is one collective that a rank has entered.
type Step struct {
	Call string
	Root int32 // or None
	Site Site
	// Bytes, if Sized, is what the members' calls must agree on; see calls.Sizes.
	Bytes int64
	Sized bool
}

// Traffic counts the point-to-point messages between a rank and one peer.
type Traffic struct {
	Comm CommID
	Peer int32  // rank in Comm; Any collects receives whose source is not known
	Sent uint64 // sends started
	// Received counts receives seen to complete.
	Received uint64
	LastTag  int32 // of the last send, or None
	// SentTags and ReceivedTags add up TagWeight over those messages, and wrap.
	SentTags, ReceivedTags uint32
}

// TagWeight scatters tags, so that a sum of weights tells which tags went into it.
func TagWeight(tag int32) uint32 {
	weight := uint32(tag+3) * 0x9e3779b1
	return weight ^ weight>>15
}

// TagOf is the reverse of TagWeight.
func TagOf(weight uint32) int32 {
	const inverse = 0x0e8b2f51 // of the factor, modulo 2^32
	return int32((weight^weight>>15^weight>>30)*inverse) - 3
}
