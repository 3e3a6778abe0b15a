package api

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Health is the verdict in one word.
type Health string

// The healths.
const (
	OK      Health = "ok"
	Unknown Health = "unknown"
	Crashed Health = "crashed"
	Stalled Health = "stalled"
	Hung    Health = "hung"
)

// AllHealths lists the healths, the best first.
func AllHealths() []Health { return []Health{OK, Unknown, Crashed, Stalled, Hung} }

// Alarming reports whether the job is held up.
func (h Health) Alarming() bool { return h == Stalled || h == Hung }

// Kind is what sort of trouble a launch is in.
type Kind string

// The kinds.
const (
	NoTrouble          Kind = "none"
	MissingRank        Kind = "missing_rank"
	CollectiveMismatch Kind = "collective_mismatch"
	Deadlock           Kind = "deadlock"
	StuckInCollective  Kind = "stuck_in_collective"
	StuckInInit        Kind = "stuck_in_init"
	StuckInFinalize    Kind = "stuck_in_finalize"
	Silence            Kind = "silent"
	Livelock           Kind = "livelock"
	StuckInLauncher    Kind = "stuck_in_launcher"
	Crash              Kind = "crash"
)

// Troubles lists the kinds that an incident can have.
func Troubles() []Kind {
	return []Kind{MissingRank, CollectiveMismatch, Deadlock, StuckInCollective, StuckInInit, StuckInFinalize, Silence, Livelock, StuckInLauncher}
}

// Verdict is the diagnosis of one launch, with its evidence.
type Verdict struct {
	Health   Health                 `json:"health"`
	Proved   bool                   `json:"proved"`
	Kind     Kind                   `json:"kind"`
	Culprits rankset.Set            `json:"culprits"`
	Waiting  map[string]rankset.Set `json:"waiting"`
	Summary  string                 `json:"summary"`
	NextStep string                 `json:"next_step,omitempty"`
	// HeldSeconds is how long ranks have been held up.
	HeldSeconds float64     `json:"held_seconds"`
	Source      wire.Source `json:"source,omitempty"`
	Busy        bool        `json:"busy,omitempty" doc:"The ranks that it waits for may be at work, so no length of time makes it hung."`
	Idle        bool        `json:"idle,omitempty" doc:"It is ok, and none of its ranks does anything."`
	Progress    *Progress   `json:"progress,omitempty"`
	Efficiency  *Efficiency `json:"efficiency,omitempty" doc:"Absent in a launch's first seconds, and in a replay."`

	Crash     *PostMortem `json:"crash,omitempty"`
	Ending    Ending      `json:"ending,omitempty" enum:"finished,failed,cut_short" doc:"Of a launch that is over, and neither crashed nor held up."`
	WhenEnded string      `json:"when_ended,omitempty" doc:"How a launch stood when it was cut short, as in: while still advancing, at step 9."`

	Roles         []Role         `json:"roles,omitempty"`
	Groups        []Group        `json:"groups,omitempty"`
	Communicators []Communicator `json:"communicators,omitempty"`
	Edges         []Edge         `json:"edges,omitempty"`
	Findings      []Finding      `json:"findings,omitempty"`

	// Paused is set while the job is suspended, or looks it.
	Paused bool `json:"paused,omitempty"`
	// Settling is set while the ranks have been watched too briefly for a wait
	// to show, after a resumption or a collector's restart. An OK is then no
	// sign of recovery.
	Settling bool `json:"-"`
	// Dying is set if ranks have died, and it is too soon for a post-mortem.
	Dying bool `json:"-"`
	// LongestWait is the longest that a rank has now stood in a call.
	LongestWait time.Duration `json:"-"`
}

// Role is the part that some of the culprits play.
type Role struct {
	Ranks rankset.Set `json:"ranks"`
	Nodes []string    `json:"nodes"`
	Doing string      `json:"doing"` // such as "is blocked in read on stdin"
	Site  wire.Site   `json:"site,omitzero"`
	// LastOutput is the first of these ranks' last lines. It is the job's own
	// text: never trusted, and never part of Summary.
	LastOutput []string `json:"last_output,omitempty"`
}

// Group is a set of ranks that are doing the same thing.
type Group struct {
	Ranks    rankset.Set `json:"ranks"`
	State    RankState   `json:"state"`
	Call     string      `json:"call,omitempty"`
	Comm     string      `json:"communicator,omitempty"`
	Position uint64      `json:"position,omitempty"`
	Root     *int32      `json:"root,omitempty" doc:"Of the collective, as a rank of its communicator."`
	Site     wire.Site   `json:"site,omitzero"`
	Seconds  float64     `json:"seconds"`
	Text     string      `json:"text"` // "MPI_Allreduce #1207 at solver.f90:88"
}

// Communicator says who has arrived at a collective that ranks are waiting in.
type Communicator struct {
	Name     string      `json:"name"`
	Size     int         `json:"size"`
	Call     string      `json:"call"`
	Position uint64      `json:"position"`
	Arrived  rankset.Set `json:"arrived"`
	Absent   rankset.Set `json:"absent"`
	Variants []Variant   `json:"variants,omitempty" doc:"Given if those who arrived made different calls. The rarest first; call is the commonest's."`
}

// Variant is the call that some of a communicator's members made at one position.
type Variant struct {
	Ranks rankset.Set `json:"ranks"`
	Text  string      `json:"text"` // "MPI_Bcast with root 1"
}

// Edge says that some ranks wait for others.
type Edge struct {
	From    rankset.Set `json:"from"`
	To      rankset.Set `json:"to"`
	Call    string      `json:"call"`
	Comm    string      `json:"communicator,omitempty"`
	Tag     *int32      `json:"tag,omitempty"`
	AnyOf   bool        `json:"any_of,omitempty"` // one of To would do
	InCycle bool        `json:"in_cycle,omitempty"`
}

// FindingKind sorts findings.
type FindingKind string

// The kinds of finding, beside those in efficiency.go.
const (
	LostNode    FindingKind = "lost_node"
	NoCollector FindingKind = "dead_collector"
	NoMPIDetail FindingKind = "no_mpi_detail"
	OddNode     FindingKind = "odd_node"
	Unreported  FindingKind = "unreported"
	IdleRanks   FindingKind = "idle"
	PastLimit   FindingKind = "past_limit"
	UnseenWork  FindingKind = "unseen_work"
)

// Finding is something worth knowing that is not an alarm.
type Finding struct {
	Kind    FindingKind `json:"kind"`
	Ranks   rankset.Set `json:"ranks"`
	Nodes   []string    `json:"nodes,omitempty"`
	Share   float64     `json:"share,omitempty" doc:"Of the time that it costs, from 0 to 1."`
	Seconds float64     `json:"seconds,omitempty"` // for which ranks have been idle
	Text    string      `json:"text"`
	Advice  string      `json:"advice,omitempty" doc:"What to change."`
}
