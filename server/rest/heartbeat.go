package rest

import (
	"fmt"

	"github.com/rankwatch/rankwatch/internal/wire"
)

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
	Step               *int64  `json:"step,omitempty" doc:"The application's own counter, from run --progress."`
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

func heartbeatOf(rank *wire.Rank) Heartbeat {
	beat := Heartbeat{
		Activity: activityOf(rank.Activity, rank.Detail), Process: processWord(rank.State), Exit: rank.Exit,
		CPUPercent: rank.CPU, MemoryMiB: rank.RSSMiB, ReadKiBPerS: rank.ReadKiB, WriteKiBPerS: rank.WriteKiB,
		SecondsSinceOutput: rank.SinceOutput.Seconds(),
	}
	if rank.HasStep {
		beat.Step = new(rank.Step)
	}
	return beat
}

func activityOf(a wire.Activity, detail *wire.Detail) Activity {
	return Activity{a.Call, a.Polling, communicatorName(a.Comm, detail), a.Position, a.Site, a.For.Seconds()}
}

// communicatorName falls back on the id, as history keeps no names.
func communicatorName(id wire.CommID, detail *wire.Detail) string {
	if detail != nil {
		for _, comm := range detail.Comms {
			if comm.ID == id && comm.Name != "" {
				return comm.Name
			}
		}
	}
	switch id {
	case 0:
		return ""
	case wire.World:
		return "MPI_COMM_WORLD"
	default:
		return fmt.Sprintf("%016x", uint64(id))
	}
}

func processWord(state wire.ProcState) string {
	words := [...]string{
		wire.ProcRunning: "running", wire.ProcSleeping: "sleeping", wire.ProcInKernel: "in_kernel", wire.ProcStopped: "stopped",
		wire.ProcExited: "exited", wire.ProcKilled: "killed", wire.ProcVanished: "vanished",
	}
	if int(state) >= len(words) {
		return ""
	}
	return words[state]
}

func membershipsOf(detail *wire.Detail) []Membership {
	memberships := make([]Membership, len(detail.Comms))
	for i, comm := range detail.Comms {
		memberships[i] = Membership{Name: communicatorName(comm.ID, detail), Size: comm.Size, Rank: comm.Rank, Position: comm.Position}
		for _, step := range comm.Recent {
			memberships[i].Recent = append(memberships[i].Recent, step.Call)
		}
	}
	return memberships
}

func threadsOf(detail *wire.Detail) []Thread {
	threads := make([]Thread, len(detail.Threads))
	for i, t := range detail.Threads {
		threads[i] = Thread{t.TID, activityOf(t.Activity, detail), processWord(t.State), t.Syscall, t.Target, t.Wchan}
	}
	return threads
}
