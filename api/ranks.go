package api

import (
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Rank is a rank, and its latest heartbeat if it has sent one.
type Rank struct {
	Rank  int32     `json:"rank"`
	Host  string    `json:"host" doc:"Empty for a rank that never reported."`
	PID   int32     `json:"pid"`
	State RankState `json:"state"`
	Heartbeat
}

// RankPage is a page of ranks.
type RankPage struct {
	Seen
	Ranks []Rank `json:"ranks"`
	More
}

// RankDetail is all that is known of one rank.
type RankDetail struct {
	Seen
	Rank
	Communicators []Membership `json:"communicators,omitempty"`
	Threads       []Thread     `json:"threads,omitempty"`
}

// Activity is what a thread is doing in MPI.
type Activity struct {
	Call         string    `json:"call" doc:"The C name of the MPI call that it is in, or polls without success; empty outside MPI."`
	Polling      bool      `json:"polling,omitempty"`
	Communicator string    `json:"communicator,omitempty" doc:"That of the collective that it is in, or else of its last."`
	Position     uint64    `json:"position,omitempty" doc:"That collective's number on its communicator, from 1."`
	Site         wire.Site `json:"site,omitzero" required:"false"`
	Seconds      float64   `json:"seconds" doc:"How long it has been in this very call, or outside MPI."`
}

// Heartbeat is one sample of a rank.
type Heartbeat struct {
	Activity
	Process            string  `json:"process,omitempty" enum:"running,sleeping,in_kernel,stopped,exited,killed,vanished"`
	Exit               uint8   `json:"exit,omitempty" doc:"The status that it exited with, or the signal that killed it."`
	CPUPercent         uint16  `json:"cpu_percent" doc:"Of one core."`
	MemoryMiB          uint32  `json:"memory_mib"`
	ReadKiBPerS        uint32  `json:"read_kib_per_s"`
	WriteKiBPerS       uint32  `json:"write_kib_per_s"`
	SecondsSinceOutput float64 `json:"seconds_since_output"`
	Step               *int64  `json:"step,omitempty" doc:"The application's own counter, if it is a whole number."`
}

// Membership is a rank's place in one communicator.
type Membership struct {
	Name     string   `json:"name"`
	Size     int32    `json:"size"`
	Rank     int32    `json:"rank" doc:"In this communicator."`
	Position uint64   `json:"position" doc:"How many collectives it has entered on it."`
	Recent   []string `json:"recent,omitempty" doc:"The last few of them, oldest first."`
}

// Thread is one thread of a rank.
type Thread struct {
	TID int32 `json:"tid"`
	Activity
	State   string `json:"state,omitempty"`
	Syscall string `json:"syscall,omitempty" doc:"The system call that it is blocked in."`
	Target  string `json:"target,omitempty" doc:"What that call is on, such as stdin or a path."`
	Wchan   string `json:"wchan,omitempty"`
}

// RankState is what a cell of the grid shows. Its numbers are stored, and sent
// to the page, so they never change. In JSON it is a word.
type RankState uint8

// The states of a rank.
const (
	Missing RankState = iota
	Starting
	Running
	Stuck
	Waiting
	Silent
	Stopped
	Lost
	Exited
	Failed
	Idle
	Ended

	// RankStates is how many there are.
	RankStates
)

var stateNames = [...]string{"missing", "starting", "running", "stuck", "waiting", "silent", "stopped", "lost", "exited", "failed", "idle", "ended"}

func (s RankState) String() string {
	if int(s) >= len(stateNames) {
		return "unknown"
	}
	return stateNames[s]
}

// MarshalText writes the state as its word.
func (s RankState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's word.
func (s *RankState) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a state of a rank", text)
	}
	*s = RankState(i)
	return nil
}
