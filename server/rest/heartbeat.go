package rest

import (
	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func heartbeatOf(rank *wire.Rank) api.Heartbeat {
	beat := api.Heartbeat{
		Activity: activityOf(rank.Activity, rank), Process: processWord(rank.State), Exit: rank.Exit,
		CPUPercent: rank.CPU, MemoryMiB: rank.RSSMiB, ReadKiBPerS: rank.ReadKiB, WriteKiBPerS: rank.WriteKiB,
		SecondsSinceOutput: rank.SinceOutput.Seconds(),
	}
	if rank.HasStep && rank.Fraction == 0 && rank.Unit != "time" {
		beat.Step = new(rank.Step)
	}
	return beat
}

func activityOf(a wire.Activity, rank *wire.Rank) api.Activity {
	return api.Activity{Call: a.Call, Polling: a.Polling, Communicator: rank.CommName(a.Comm), Position: a.Position, Site: a.Site, Seconds: a.For.Seconds()}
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

func membershipsOf(rank *wire.Rank) []api.Membership {
	detail := rank.Detail
	memberships := make([]api.Membership, len(detail.Comms))
	for i, comm := range detail.Comms {
		memberships[i] = api.Membership{Name: rank.CommName(comm.ID), Size: comm.Size, Rank: comm.Rank, Position: comm.Position}
		for _, step := range comm.Recent {
			memberships[i].Recent = append(memberships[i].Recent, step.Call)
		}
	}
	return memberships
}

func threadsOf(rank *wire.Rank) []api.Thread {
	detail := rank.Detail
	threads := make([]api.Thread, len(detail.Threads))
	for i, t := range detail.Threads {
		threads[i] = api.Thread{
			TID: t.TID, Activity: activityOf(t.Activity, rank), State: processWord(t.State), Syscall: t.Syscall, Target: t.Target, Wchan: t.Wchan,
		}
	}
	return threads
}
