package wire

import (
	"slices"
	"time"
)

// Batch is one request from a collector. Sending it again is always safe.
type Batch struct {
	// Node is the host's name; the server folds short and full names into one.
	Node string
	// Incarnation is random, and new for each start of the collector.
	Incarnation uint64
	// Now is the collector's clock at the moment of sending, so that the server
	// can date a backlog without trusting the node's time of day.
	Now time.Duration

	Rosters []Roster
	Frames  []Frame
	Output  []Chunk
}

// Ack answers a Batch once all of it is committed.
type Ack struct {
	// Interval, when not zero, asks the collector to beat no faster than this.
	Interval time.Duration `json:"interval_ns,omitempty"`
	// Notices are repeated for as long as they hold.
	Notices []Notice `json:"notices,omitempty"`
}

// Notice is what the owner of a launch that is proved to hang is to read in its stderr.
type Notice struct {
	// Launch is as the node names it. LaunchID stays on the server.
	Launch   string `json:"launch"`
	LaunchID int64  `json:"-"`
	// Rank picks the one node that writes it.
	Rank  int32    `json:"rank"`
	Lines []string `json:"lines"`
}

// Source says where a launch's MPI detail comes from.
type Source string

// The sources, from the most to the least certain.
const (
	FromProbe   Source = "probe"
	FromStacks  Source = "stacks"  // attached later; no positions, no counts
	FromProcess Source = "process" // no MPI detail at all
)

// Roster says who runs on a node in one launch. It is sent with or before the
// launch's first frame, and whole again whenever it changes.
type Roster struct {
	// Launch tells this MPI_COMM_WORLD from the job's others, and is the same
	// on every node.
	Launch  string `json:"launch"`
	Size    int    `json:"size"` // ranks on all nodes; 0 while unknown
	Command string `json:"command"`
	// OtherCommands are those of ranks that do not run Command, as in an MPMD launch.
	OtherCommands []string `json:"other_commands,omitempty"`
	Source        Source   `json:"source"`
	// Program is a digest of the path of what the ranks run, once they have started MPI.
	Program string `json:"program,omitempty"`
	// ProgramName is the last part of that path.
	ProgramName string  `json:"program_name,omitempty"`
	Machine     Machine `json:"machine,omitzero"`
	// Note says why MPI detail is missing, and how to get it.
	Note string `json:"note,omitempty"`
	// OutputNote says whose output is not captured, and why.
	OutputNote string `json:"output_note,omitempty"`
	// Library is the MPI's name and version, such as "Open MPI v4.1.4".
	Library string `json:"library,omitempty"`
	// Settings are the MPI, UCX and libfabric variables on the allowlist.
	Settings map[string]string `json:"settings,omitempty"`
	Members  []Member          `json:"members"`
}

// AddCommand notes what a rank runs. Past the limit, the last of the others is MoreCommands.
func (r *Roster) AddCommand(command string) {
	switch {
	case r.Command == "" || command == r.Command:
		r.Command = command
	case command == "" || slices.Contains(r.OtherCommands, command):
	case len(r.OtherCommands) == MaxOtherCommands:
		r.OtherCommands[MaxOtherCommands-1] = MoreCommands
	default:
		r.OtherCommands = append(r.OtherCommands, command)
	}
}

// MoreCommands stands for the commands of a launch that there was no room for.
const MoreCommands = "…"

// Member is the process that holds a rank.
type Member struct {
	Rank int32 `json:"rank"`
	PID  int32 `json:"pid"`
}

// Stream is one of a rank's two outputs, numbered as its descriptor.
type Stream uint8

// The streams.
const (
	Stdout Stream = 1
	Stderr Stream = 2
)

func (s Stream) String() string {
	if s == Stderr {
		return "stderr"
	}
	return "stdout"
}

// Chunk is a piece of what a rank wrote. Chunks may overlap after a restart;
// the server keeps each byte once, and marks a jump in Offset as a gap.
type Chunk struct {
	Launch string
	Rank   int32
	Stream Stream
	Offset int64         // of Data's first byte, counted from the rank's start
	At     time.Duration // on the collector's clock
	Data   []byte
	// Last says that the stream ended here and nothing follows. A stream that
	// never gets it is shown as possibly incomplete.
	Last bool
}
