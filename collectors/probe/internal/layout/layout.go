// Package layout defines a rank's page to the byte. The C structs in
// c/layout.gen.h are generated from these, with no padding, little-endian.
package layout

import "unsafe"

// Magic is "rwpage01". It is stored last. It need not change for a field that is
// added at the end of Page, where a page that lacks the field has zeros.
const Magic = 0x3130656761707772

// The sizes of the tables in Page.
const (
	MaxThreads        = 64
	MaxLibraryThreads = 32
	MaxComms          = 256
	MaxRequests       = 2048
	MaxTraffic        = 2048
	RecentSteps       = 16
)

// The sizes of those in Large.
const (
	LargeComms    = 4096
	LargeRequests = 65536
	LargeTraffic  = 32768
)

// A page's file holds the Page, its texts, the two rings, and Large. It is sparse: an
// entry of a table gets its memory when it is first used.
const (
	TextOffset = 256 << 10
	MaxText    = 64 << 10 // each of the three
	// TracebackOffset is in the second text's room, past its end. It has up to KeptOutput bytes.
	TracebackOffset = TextOffset + MaxText + MaxText/2

	CodeOffset = 448 << 10 // the executable lines of /proc/PID/maps, up to MaxText
	RingOffset = 512 << 10
	RingSize   = 2 << 20

	// KeptOutput is how much of a ring stays although it is committed, for a backtrace.
	KeptOutput = 16 << 10

	LargeOffset = 5 << 20
)

// Bits of Header.Cuts: what has gone unrecorded. They are never cleared.
const (
	CutComms   = 1
	CutPending = 2
	CutTraffic = 4
	CutThreads = 8
	// These say that a table was full.
	FullComms    = 16
	FullRequests = 32
	FullTraffic  = 64
)

// Values of Annex.Large.
const (
	LargeFits  = 1 // the file is long enough
	LargeInUse = 2
)

// Unsized is the Mark.Bytes that is not known.
const Unsized = -1 << 62

// Values of Header.Exit: one of these plus the status or signal.
const (
	ExitStatus  = 0x100
	ExitSignal  = 0x200
	ExitUnknown = 0x400
)

// Values of Fate.Cause.
const (
	CauseExit   = 1
	CauseAbort  = 2 // MPI_Abort
	CauseError  = 3 // the MPI library asked the launcher to abort
	CauseDeath  = 4 // Header.Exit says all that is known
	CauseMemory = 5 // killed while the cgroup's count of out-of-memory kills rose
	CauseSignal = 6 // a handler raised a fatal signal again; AbortCode has its number
)

// Values of Ring.State.
const (
	RingOff    = 0
	RingOpen   = 1
	RingClosed = 2
)

// Values of Request.State.
const (
	RequestFree     = 0
	RequestInactive = 1 // persistent, and not started
	RequestActive   = 2
	// RequestCancelled is active, but will complete whatever its peer does.
	RequestCancelled = 3
)

// Values of Header.Disowned.
const (
	DisownedDaemon    = 1 // the claimer turned out to be a launcher's daemon
	DisownedWithdrawn = 2 // the rank's limits were lowered, and leave no room for us
)

// Values of Annex.Routes: how a stream is recorded, or why it is not.
const (
	RouteNone       = 0
	RouteRelayed    = 1
	RouteFile       = 2 // read back from the file that it goes to
	RouteSharedFile = 3
	RouteUnreadFile = 4 // one that cannot be read back
	RouteDevice     = 5 // or a socket
	RouteTerminal   = 6 // the user's own
	RouteTapped     = 7 // a file or terminal of the launcher's: the rank copies what it passes to write
)

// Bits of Torch.Backends.
const (
	BackendGloo = 1
	BackendNCCL = 2
)

// Values of Annex.WhyUnseen: what keeps the rank's MPI calls from being seen.
const (
	UnseenContainer = 1
	UnseenLibc      = 2 // it is not glibc
)

// Bits of Annex.Escapes: how a call could return without its peers.
const (
	EscapeErrors   = 1 // the program has set an error handler
	EscapeRevoke   = 2 // the library lets another rank revoke a communicator
	EscapeCallback = 4 // an error handler of the program's could be running unseen
)

// Page is the part of the file that the rank maps.
type Page struct {
	Header   Header
	Threads  [MaxThreads]Thread
	Comms    [MaxComms]Comm
	Requests [MaxRequests]Request
	Traffic  [MaxTraffic]Traffic
	Annex    Annex
	Failures [MaxComms]uint32 // by slot of Comms: collectives that returned an error
	Tags     [MaxTraffic]Tags // by slot of Traffic
	Fate     Fate
	Torch    Torch
}

// Large takes the place of Page's tables, unless `ulimit -f` leaves no room for it.
type Large struct {
	Comms    [LargeComms]Comm
	Failures [LargeComms]uint32
	Marks    [LargeComms]Marks // by slot of Comms
	Requests [LargeRequests]Request
	Posts    [LargeRequests]uint64 // by slot of Requests: the site of the call that made it
	Traffic  [LargeTraffic]Traffic
	Tags     [LargeTraffic]Tags
}

// Where these start, and the size of Large.
const (
	ThreadsOffset = int64(unsafe.Offsetof(Page{}.Threads))
	AnnexOffset   = int64(unsafe.Offsetof(Page{}.Annex))
	FateOffset    = int64(unsafe.Offsetof(Page{}.Fate))
	TorchOffset   = int64(unsafe.Offsetof(Page{}.Torch))
	LargeSize     = int64(unsafe.Sizeof(Large{}))
)

// Tables says where in the file each table starts, or 0 if there is none, and their sizes.
type Tables struct {
	Comms, Failures, Marks, Requests, Posts, Traffic, Tags uintptr
	MaxComms, MaxRequests, MaxTraffic                      uint32
}

// Tables returns those that are in use.
func (a *Annex) Tables() Tables {
	var (
		small *Page
		large *Large
	)
	if a.Large != LargeInUse {
		return Tables{
			Comms: unsafe.Offsetof(small.Comms), Failures: unsafe.Offsetof(small.Failures), Requests: unsafe.Offsetof(small.Requests),
			Traffic: unsafe.Offsetof(small.Traffic), Tags: unsafe.Offsetof(small.Tags),
			MaxComms: MaxComms, MaxRequests: MaxRequests, MaxTraffic: MaxTraffic,
		}
	}
	const at = LargeOffset
	return Tables{
		Comms: at + unsafe.Offsetof(large.Comms), Failures: at + unsafe.Offsetof(large.Failures), Marks: at + unsafe.Offsetof(large.Marks),
		Requests: at + unsafe.Offsetof(large.Requests), Posts: at + unsafe.Offsetof(large.Posts),
		Traffic: at + unsafe.Offsetof(large.Traffic), Tags: at + unsafe.Offsetof(large.Tags),
		MaxComms: LargeComms, MaxRequests: LargeRequests, MaxTraffic: LargeTraffic,
	}
}

// Header says who holds the rank, and how much of each table is in use.
type Header struct {
	Magic    uint64
	Identity uint64 // hash of the rank variables
	Rings    [2]Ring

	Claimer   Process // made the page
	Holder    Process // the claimer, or the descendant that called MPI_Init
	Forwarder Process

	Exit     uint32 // of the holder
	Disowned uint32
	// The relay copies DrainAsked to DrainDone once it has passed on all
	// that was written before.
	DrainAsked uint32
	DrainDone  uint32
	// An exiting claimer that sets Lingering waits a moment for Released.
	Lingering uint32
	Released  uint32
	TextSizes [3]uint32 // environment, command line, parent's command line

	Phase        uint32 // a wire.Phase
	Unrecognised uint32 // MPI_Init was called on an MPI of an unknown ABI
	Rank         int32
	Size         int32
	Multiple     uint32 // threads may call MPI at the same time
	Cuts         uint32

	ThreadsUsed  uint32
	CommsUsed    uint32
	RequestsUsed uint32
	TrafficUsed  uint32

	LibraryThreads [MaxLibraryThreads]int32 // started by MPI_Init
	Library        [676]byte                // the start of MPI_Get_library_version
}

// Annex is the rest of the header.
type Annex struct {
	Relay     Process
	PidSpace  uint64    // the inode of the namespace that the page's pids are of
	Channels  [2]uint64 // what tells the rank's end of each relayed stream
	Routes    [2]uint32
	Ending    uint32 // the claimer is exiting
	WhyUnseen uint32
	Escapes   uint32
	Binary    [2]uint8 // set for a stream that is found not to be text, here or by the collector
	Large     uint8
	ExactTags uint8 // set while the tag of every message received is known
}

// Fate is how the holder ended, unless it finished its work. Times are CLOCK_MONOTONIC's, in nanoseconds.
type Fate struct {
	Launcher Process // the claimer's parent, if that is a launcher
	// At is the first sign of the end. Whoever sets it goes on to set Cause, last.
	At uint64
	// DoomedAt is when the launcher began to end its ranks, if this one was alive then.
	DoomedAt uint64
	// SignalledAt is when the forwarder last got a signal that asks a whole job to end.
	SignalledAt uint64
	AbortSite   uint64
	MemoryLimit uint64
	Cause       uint32
	AbortCode   int32
	CodeSize    uint32 // at CodeOffset
	Reported    uint8  // set by the collector
	Orphaned    uint8  // the launcher had gone before
	LinksMPI    uint8
	Noticed     uint8 // set by the collector: it has told of a hang in the rank's stderr
	IsCopy      uint8 // the page is a forwarder's copy, for a collector that comes after the step
	Outlived    uint8 // the forwarder saw it dead, and the launcher unharmed
	_           [6]byte
}

// Torch is the rank's part in PyTorch.
type Torch struct {
	// World is a hash of where its ranks meet. It is set only if they are a launch of
	// their own, and not the ranks that a launcher has started.
	World uint64
	// Run is written by the collector: what tells this launch from another of the same name.
	Run uint64
	// FailedComm is not 0 if the operation that has Failed is a message, to or from FailedPeer.
	FailedComm    uint64
	FailedPeer    int32
	TracebackSize uint32 // at TracebackOffset
	Joined        uint8  // it has begun init_process_group
	Backends      uint8  // of the groups that are followed
	Alone         uint8  // its world has one rank and its launch more, so nothing is recorded
	Unseen        uint8  // it has issued work whose end cannot be seen
	Failed        uint8  // its last operation ended in an error
	Awaited       uint8  // and had been under way, so that the error may be a timeout
	Closed        uint8  // it has destroyed a group, and issued nothing since
	Version       [33]byte
}

// Process names a process for good: ids are reused, but not with the same start.
type Process struct {
	PID   int64
	Start uint64 // field 22 of /proc/PID/stat
}

// Ring describes one stream. Byte n of the stream is at n % RingSize.
type Ring struct {
	Head uint64 // bytes written
	// Floor is the oldest byte still held. It rises before a byte is overwritten.
	Floor     uint64
	Committed uint64 // written by the collector: bytes that it no longer needs
	State     uint64
}

// Thread is written by one thread alone.
type Thread struct {
	Changes uint64
	Polls   uint64 // that failed
	// PollRun equals Changes+1 while nothing has happened since a failed poll.
	PollRun uint64
	Site    uint64
	// Comm and Position are those of the last collective entered.
	Comm     uint64
	Position uint64
	Frame    uint64 // the wrapper's stack frame, to notice a call left by a jump
	// Missed is the stamp of the last call in which more went on than is recorded:
	// it named an unknown request, or may be running the program's own code.
	Missed   uint64
	TID      int32
	Call     uint16 // index in the table of calls; 0 outside MPI
	PollCall uint16
	Root     int32
	LastCall uint16   // that of Site
	_        [50]byte // to three cache lines
	Ops      [2]Op    // a send comes first; of a collective only the first's Bytes
}

// Op is one operation.
type Op struct {
	Comm     uint64
	Position uint64 // in Thread.Ops, the Stamp of the poll that wrote it
	Bytes    int64
	Peer     int32 // or the root of a collective
	Tag      int32
}

// Comm is a communicator, window or file. Its slot is free while ID is 0.
type Comm struct {
	ID       uint64
	Position uint64
	// Recent holds collective n at n % RecentSteps.
	Recent         [RecentSteps]Step
	Parent         uint64
	ParentPosition uint64
	Size           int32
	Rank           int32
	RemoteSize     int32
	Side           uint8
	Reach          uint8  // a wire.Reach
	Origin         uint16 // the call that made it
	Name           [80]byte
}

// Step is a collective that has been entered.
type Step struct {
	Call uint32
	Root int32
}

// Marks has more of each of a Comm's Recent steps.
type Marks struct {
	Recent [RecentSteps]Mark
}

// Mark is where a collective was called, and the bytes that calls.Sizes speaks of.
type Mark struct {
	Site  uint64
	Bytes int64
}

// Request is an operation behind an MPI_Request.
type Request struct {
	Op Op
	// Waiter is the Stamp of the last wait or poll that named it.
	Waiter uint64
	Call   uint16
	State  uint16
	Order  uint32 // rises with each start; 0 if it was never started
}

// Traffic counts messages with one peer. Its slot is free while Comm is 0.
type Traffic struct {
	Comm     uint64
	Sent     uint64
	Received uint64
	Peer     int32
	LastTag  int32
}

// Tags adds up wire.TagWeight over the messages of one Traffic.
type Tags struct {
	Sent     uint32
	Received uint32
}

// Stamp names the thread's present wait, or run of polls. Linux keeps thread ids
// under 1<<22.
func (t *Thread) Stamp() uint64 {
	return (t.Changes+1)<<22 + uint64(t.TID)
}

// What a job's limits must leave, for it to be watched.
const (
	SpareTasks   = 512  // processes and threads
	CollectorMiB = 2048 // of address space, most of which Go's runtime only reserves
)
