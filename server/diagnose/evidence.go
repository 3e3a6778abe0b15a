package diagnose

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Evidence is what a diagnosis rests on: one of the types below, or in postmortem.go.
type Evidence interface{ evidence() }

func (NoRanks) evidence()        {}
func (TooFew) evidence()         {}
func (Ended) evidence()          {}
func (Crash) evidence()          {}
func (Dying) evidence()          {}
func (Starved) evidence()        {}
func (Suspended) evidence()      {}
func (Unheard) evidence()        {}
func (Healthy) evidence()        {}
func (Silence) evidence()        {}
func (Absence) evidence()        {}
func (Deadlock) evidence()       {}
func (Mismatch) evidence()       {}
func (MatchingCalls) evidence()  {}
func (UnseenWaits) evidence()    {}
func (ExtraCall) evidence()      {}
func (Imbalance) evidence()      {}
func (Livelock) evidence()       {}
func (SideThreads) evidence()    {}
func (StuckLauncher) evidence()  {}
func (WaitsElsewhere) evidence() {}
func (Joined) evidence()         {}

// NoRanks is a launch of which no rank has reported.
type NoRanks struct{}

// Suspended is a job that its scheduler says is suspended, unless a field says why it looks so.
type Suspended struct {
	AllStopped       bool
	FirstNodeStopped *Node
}

// Unheard is a launch with too little fresh data to judge.
type Unheard struct{ Ranks rankset.Set }

// Healthy is a launch that nothing holds up.
type Healthy struct {
	Running     int // ranks that are heard
	SomeUnheard bool
	LongWaits   bool // for ranks that make progress
}

// Silence is ranks that show no sign of life, while none waits in MPI.
type Silence struct {
	Ranks rankset.Set
	Roles []Role
	// OthersBusy is set if the rest use the CPU, and we cannot see what for.
	OthersBusy bool
}

// Absence is waits that end at ranks which are not doing their part.
type Absence struct {
	Absent rankset.Set
	Roles  []Role
	// Waiters wait for them directly, at one line, and all have for Waited.
	Waiters rankset.Set
	Waited  time.Duration
	// Messages are those to or from the absent that a lone waiter waits for.
	Messages []*wire.Op
	Omission Omission
}

// ExtraCall is a collective that a few members made, when most went on to MPI_Finalize.
type ExtraCall struct {
	Waiters, Finished rankset.Set
	Op                *wire.Op
	Waited            time.Duration
}

// Deadlock is a cycle of waits.
type Deadlock struct {
	Waits     []Wait // the first of the shortest cycle
	MoreWaits int
	Cycles    int
	// Polling is set if a rank may only seem to wait. Pollers are such culprits that are not in Waits.
	Polling  bool
	Pollers  rankset.Set
	Omission Omission
}

// Mismatch is a position at which members of a communicator made different calls.
type Mismatch struct {
	Comm     string
	Position uint64
	Variants []Variant   // the rarest first
	Ahead    rankset.Set // members that have got past it
}

// Imbalance is a collective in which members send another amount than they expect of each other.
type Imbalance struct {
	Comm     string
	Position uint64
	// Step is the call of Root, a world rank, if it has one. Bytes are those sent less those expected.
	Step   wire.Step
	Root   int32
	Excess int64
	// Odd are the likeliest to have the wrong count, and First is the call of the first of them.
	Odd   rankset.Set
	First wire.Step
}

// MatchingCalls is ranks inside calls that have all found their match, and do not return.
type MatchingCalls struct {
	Inside  rankset.Set
	Most    rankset.Set // those of them in the commonest call
	Match   Match
	Outlier Outlier
}

// UnseenWaits is ranks that all wait, when we cannot see for whom.
type UnseenWaits struct {
	Most, Others rankset.Set // in the commonest call, and in the next
	// ByLeaders is set if the first is a call in which groups find each other through their leaders.
	ByLeaders bool
}

// Livelock is ranks that keep busy, when the steps have stopped.
type Livelock struct {
	Ranks    rankset.Set
	Loop     []wire.Op // the calls that they repeat, as far as seen
	Progress Progress
}

// SideThreads is ranks whose main threads are blocked, while others keep calling MPI.
type SideThreads struct {
	Ranks rankset.Set
	// Apart are the few whose main thread waits for something else than a lock.
	Apart rankset.Set
	Roles []Role
}

// StuckLauncher is a launcher that has outlived its ranks.
type StuckLauncher struct {
	Launcher, Holder *wire.Relative // the second is nil if none was found
	Node             *Node
}

// WaitsElsewhere is ranks that all wait, for those of a launch that we cannot tell.
type WaitsElsewhere struct{ Most rankset.Set }

// Joined is the diagnosis of all the launches that spawns tie this one to.
type Joined struct {
	Whole *Diagnosis
	Part  Part // this one's
}
