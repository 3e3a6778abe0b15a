package simulated

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// The simulated program is a solver with three communicators, which enters a
// collective on the world 37 times a second.
const (
	stepTime    = time.Second / 37
	rowWidth    = 32
	commRow     = wire.CommID(0x9e3779b97f4a7c15)
	commDup     = wire.CommID(0xc2b2ae3d27d4eb4f)
	haloTag     = 7
	recentSteps = 16
)

func positionAt(at time.Duration) uint64 { return 10 + uint64(max(at, 0)/stepTime) }

func call(name string, kind wire.Kind, function string, line int32) wire.Activity {
	return wire.Activity{Call: name, Kind: kind, Comm: wire.World, Site: wire.Site{Function: function, File: "solver.f90", Line: line}}
}

func allreduce() wire.Activity { return call("MPI_Allreduce", wire.Collective, "residual", 88) }

// activity draws what a healthy rank is caught doing.
func (n *node) activity() wire.Activity {
	switch draw := n.random.IntN(100); {
	case draw < 60:
		return wire.Activity{Comm: wire.World}
	case draw < 78:
		return allreduce()
	case draw < 93:
		return call("MPI_Waitall", wire.WaitAll, "exchange_halo", 141)
	case draw < 97:
		return call("MPI_Isend", wire.Send, "exchange_halo", 133)
	default:
		return call("MPI_Bcast", wire.Collective, "time_step", 52)
	}
}

// sample makes the node's next frame. Healthy ranks differ from each other at
// random, as real ones do, so that frames do not compress unduly well.
func (n *node) sample(at time.Duration, final bool) wire.Frame {
	onset, troubled := n.job.troubleAt(at)
	troubled = troubled && n.job.spec.Trouble != LostNode
	n.printUntil(at, troubled)
	n.seq++
	frame := wire.Frame{Launch: n.job.launch, Seq: n.seq, At: at, Interval: n.interval, Final: final, Ranks: make([]wire.Rank, len(n.ranks))}
	details, comms := make([]wire.Detail, len(n.ranks)), make([]wire.Comm, 3*len(n.ranks))
	for i := range n.ranks {
		r := &frame.Ranks[i]
		n.working(r, &n.ranks[i], at)
		r.Detail = &details[i]
		r.Detail.Comms = comms[3*i : 3*i+3]
		if troubled {
			r.Position = positionAt(onset)
		}
		n.fillComms(r)
		if troubled {
			n.held(r, at-onset)
		} else if final {
			r.Phase, r.State, r.Activity = wire.Finalized, wire.ProcExited, wire.Activity{}
		}
	}
	if spec := &n.job.spec; spec.Edit != nil {
		spec.Edit(int(n.ranks[0].number)/spec.RanksPerNode, &frame)
	}
	return frame
}

func (n *node) working(r *wire.Rank, known *rank, at time.Duration) {
	*r = wire.Rank{
		Rank: known.number, Phase: wire.Active, State: wire.ProcRunning, Activity: n.activity(),
		SinceOutput: at - known.printedAt, SinceFileIO: at % time.Minute,
		CPU: uint16(97 + n.random.IntN(5)), RSSMiB: known.rssMiB + n.random.Uint32N(3),
		Costs: wire.Costs{Seconds: uint32(max(at, 0) / time.Second), CPU: uint16(98 + known.rssMiB%3), SharedMiB: 24 + known.rssMiB%7/6*4},
	}
	r.Position = positionAt(at) - n.random.Uint64N(2)
	if r.SinceFileIO < 3*time.Second { // a checkpoint each minute
		r.SinceFileIO, r.WriteKiB = 0, 20_000+n.random.Uint32N(8000)
	}
}

func (n *node) fillComms(r *wire.Rank) {
	size, row := int32(n.job.spec.Ranks), r.Rank/rowWidth
	comms := r.Detail.Comms
	comms[0] = wire.Comm{ID: wire.World, Name: "MPI_COMM_WORLD", Size: size, Rank: r.Rank, Position: r.Position}
	comms[1] = wire.Comm{ID: commDup, Name: "checkpoint", Size: size, Rank: r.Rank, Position: 2}
	comms[2] = wire.Comm{
		ID: commRow * wire.CommID(row+1), Name: "row", Size: min(rowWidth, size-row*rowWidth), Rank: r.Rank % rowWidth, Position: 3 * r.Position,
	}
}

// held makes a rank stand still, in the part that the job's trouble gives it.
func (n *node) held(r *wire.Rank, lasted time.Duration) {
	spec, position := &n.job.spec, r.Position
	partner := (spec.Culprit + 1) % int32(spec.Ranks)
	op := wire.Op{Comm: wire.World, Root: wire.None, Peer: wire.None, Tag: wire.None, Bytes: 8}
	thread := wire.Thread{TID: 40_000 + r.Rank - n.ranks[0].number}
	switch {
	case spec.Trouble == Deadlock && (r.Rank == spec.Culprit || r.Rank == partner):
		r.Activity = call("MPI_Recv", wire.Receive, "exchange_halo", 150)
		op.Peer, op.Tag = spec.Culprit+partner-r.Rank, haloTag
		r.Detail.Traffic = []wire.Traffic{{Comm: wire.World, Peer: op.Peer, Sent: position, Received: position, LastTag: haloTag}}
	case r.Rank != spec.Culprit:
		r.Activity = allreduce()
		position++
		op.Position = position
	case spec.Trouble == Skipped:
		r.Phase, r.Activity = wire.Finalizing, call("MPI_Finalize", wire.Finalize, "main", 31)
	case spec.Trouble == Stopped:
		r.State, r.Activity, r.CPU, r.SinceCPU = wire.ProcStopped, wire.Activity{Comm: wire.World}, 0, lasted
	default:
		r.State, r.Activity, r.CPU, r.SinceCPU = wire.ProcSleeping, wire.Activity{Comm: wire.World}, 0, lasted
		thread.Syscall, thread.Target = "read", "stdin"
	}
	r.Position, r.For, r.Idle = position, lasted, lasted
	r.SinceOutput, r.SinceFileIO, r.WriteKiB = max(r.SinceOutput, lasted), lasted, 0

	thread.Activity, thread.State, thread.SinceCPU = r.Activity, r.State, r.SinceCPU
	if op.Call, op.Kind = r.Call, r.Kind; r.Kind == wire.Collective || r.Kind == wire.Receive {
		thread.Ops = []wire.Op{op}
	}
	r.Detail.Full, r.Detail.Threads = true, []wire.Thread{thread}
	r.Detail.Comms[0].Position = position
	for i := range r.Detail.Comms {
		c := &r.Detail.Comms[i]
		c.Recent = n.recent[:min(c.Position, recentSteps)]
	}
}
