package rest

import (
	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func heartbeatOf(rank *wire.Rank) api.Heartbeat {
	beat := api.Heartbeat{
		Activity: activityOf(rank.Activity, rank.Detail), Process: processWord(rank.State), Exit: rank.Exit,
		CPUPercent: rank.CPU, MemoryMiB: rank.RSSMiB, ReadKiBPerS: rank.ReadKiB, WriteKiBPerS: rank.WriteKiB,
		SecondsSinceOutput: rank.SinceOutput.Seconds(),
	}
	if rank.HasStep && rank.Fraction == 0 && rank.Unit != "time" {
		beat.Step = new(rank.Step)
	}
	return beat
}

func activityOf(a wire.Activity, detail *wire.Detail) api.Activity {
	return api.Activity{Call: a.Call, Polling: a.Polling, Communicator: detail.CommName(a.Comm), Position: a.Position, Site: a.Site, Seconds: a.For.Seconds()}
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

func membershipsOf(detail *wire.Detail) []api.Membership {
	memberships := make([]api.Membership, len(detail.Comms))
	for i, comm := range detail.Comms {
		memberships[i] = api.Membership{Name: detail.CommName(comm.ID), Size: comm.Size, Rank: comm.Rank, Position: comm.Position}
		for _, step := range comm.Recent {
			memberships[i].Recent = append(memberships[i].Recent, step.Call)
		}
	}
	return memberships
}

func threadsOf(detail *wire.Detail) []api.Thread {
	threads := make([]api.Thread, len(detail.Threads))
	for i, t := range detail.Threads {
		threads[i] = api.Thread{
			TID: t.TID, Activity: activityOf(t.Activity, detail), State: processWord(t.State), Syscall: t.Syscall, Target: t.Target, Wchan: t.Wchan,
		}
	}
	return threads
}
