package simulated

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const backlogFrames = 100 // in one batch

// node stands for one host's collector.
type node struct {
	job         *Job
	name        string
	incarnation uint64
	random      *rand.Rand
	interval    time.Duration
	seq         uint64
	at          time.Duration // of the last sample
	introduced  bool          // its roster has been acknowledged

	ranks     []rank
	linesOwed float64
	printer   int // the rank whose turn it is to print
	lines     int // not yet acknowledged
	troubled  bool
	recent    []wire.Step // the same on every communicator
}

type rank struct {
	number    int32
	rssMiB    uint32
	offset    int64  // of unsent in its stdout
	unsent    []byte // output
	printedAt time.Duration
}

func newNode(j *Job, first, count int) *node {
	n := &node{
		job: j, name: fmt.Sprintf("sim%05d", first/j.spec.RanksPerNode), incarnation: rand.Uint64(),
		random: rand.New(rand.NewPCG(uint64(j.ID), uint64(first))), interval: j.spec.Interval,
		ranks: make([]rank, count), at: j.now() - j.spec.History,
	}
	n.recent = slices.Repeat([]wire.Step{{Call: "MPI_Allreduce", Root: wire.None}}, recentSteps)
	n.linesOwed = n.random.Float64()
	for i := range n.ranks {
		n.ranks[i] = rank{number: int32(first + i), rssMiB: 1800 + n.random.Uint32N(60)}
		if j.spec.Greet {
			n.print(&n.ranks[i], []byte("simulated solver: mesh loaded\n"))
		}
	}
	return n
}

func (n *node) run(ctx context.Context) error {
	next := time.Now().Add(rand.N(n.interval))
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(next)):
		}
		if err := n.beat(ctx, false); err != nil && ctx.Err() == nil {
			return fmt.Errorf("node %s of job %d: %w", n.name, n.job.ID, err)
		}
		// A late node skips beats rather than catching up, as a collector does.
		next = next.Add(n.interval * (1 + time.Since(next)/n.interval))
	}
}

func (n *node) beat(ctx context.Context, final bool) error {
	if !n.introduced && n.job.spec.History > 0 {
		if err := n.sendHistory(ctx); err != nil {
			return err
		}
	}
	now := n.job.now()
	if n.introduced && n.lost(now) {
		return nil
	}
	return n.send(ctx, []wire.Frame{n.sample(now, final)}, final)
}

func (n *node) lost(at time.Duration) bool {
	_, troubled := n.job.troubleAt(at)
	culprit := int(n.job.spec.Culprit - n.ranks[0].number)
	return troubled && n.job.spec.Trouble == LostNode && culprit >= 0 && culprit < len(n.ranks)
}

func (n *node) sendHistory(ctx context.Context) error {
	var frames []wire.Frame
	for at, end := n.at, n.job.now(); at < end && !n.lost(at); at += n.interval {
		frames = append(frames, n.sample(at, false))
		if len(frames) == backlogFrames || len(frames)*len(n.ranks) > wire.MaxRows/4 {
			if err := n.send(ctx, frames, false); err != nil {
				return err
			}
			frames = nil
		}
	}
	return n.send(ctx, frames, false)
}

func (n *node) send(ctx context.Context, frames []wire.Frame, final bool) error {
	batch := &wire.Batch{Node: n.name, Incarnation: n.incarnation, Frames: frames}
	if !n.introduced {
		batch.Rosters = []wire.Roster{n.roster()}
	}
	for _, r := range n.ranks {
		if len(r.unsent) > 0 || final && r.offset > 0 {
			batch.Output = append(batch.Output, wire.Chunk{
				Launch: n.job.launch, Rank: r.number, Stream: wire.Stdout, Offset: r.offset, At: r.printedAt, Data: r.unsent, Last: final,
			})
		}
	}
	server := n.job.server
	ack, err := retry(ctx, server, func() (wire.Ack, error) {
		batch.Now = n.job.now()
		encoded, err := wire.EncodeBatch(batch)
		if err != nil {
			return wire.Ack{}, backoff.Permanent(err)
		}
		return n.job.link.SendBatch(ctx, encoded)
	})
	if err != nil {
		return err
	}
	for i := range n.ranks {
		r := &n.ranks[i]
		r.offset, r.unsent = r.offset+int64(len(r.unsent)), r.unsent[:0]
	}
	server.Heartbeats.Add(int64(len(frames) * len(n.ranks)))
	server.Lines.Add(int64(n.lines))
	server.Interval.Store(int64(ack.Interval))
	n.introduced, n.lines, n.interval = true, 0, max(n.job.spec.Interval, ack.Interval)
	return nil
}

func (n *node) roster() wire.Roster {
	roster := wire.Roster{
		Launch: n.job.launch, Size: max(n.job.spec.Ranks, n.job.spec.Declared), Command: "./simulated-solver", Source: wire.FromProbe,
		Program: "5100a7ed", ProgramName: "simulated-solver",
		Library: "simulated MPI", Settings: map[string]string{"UCX_TLS": "rc,sm,self"},
	}
	for i, r := range n.ranks {
		roster.Members = append(roster.Members, wire.Member{Rank: r.number, PID: int32(40_000 + i)})
	}
	return roster
}

// printUntil writes the lines that fall between the last sample and this one.
func (n *node) printUntil(at time.Duration, troubled bool) {
	spec := &n.job.spec
	elapsed := max(at-n.at, 0)
	n.at = at
	if troubled && !n.troubled && spec.Greet {
		for i := range n.ranks {
			if n.ranks[i].number != spec.Culprit {
				n.print(&n.ranks[i], []byte("checking convergence\n"))
			}
		}
	}
	if n.troubled = troubled; troubled {
		return
	}
	n.linesOwed += spec.LinesPerSecond * elapsed.Seconds() * float64(len(n.ranks)) / float64(spec.Ranks)
	var line []byte
	for ; n.linesOwed >= 1; n.linesOwed-- {
		line = strconv.AppendUint(append(line[:0], "step "...), positionAt(at), 10)
		line = strconv.AppendFloat(append(line, ": pressure solver converged, residual "...), n.random.Float64()/1e6, 'e', 6, 64)
		n.print(&n.ranks[n.printer], append(line, '\n'))
		n.printer = (n.printer + 1) % min(cmp.Or(max(spec.Printers, 0), len(n.ranks)), len(n.ranks))
	}
}

func (n *node) print(r *rank, line []byte) {
	r.unsent, r.printedAt = append(r.unsent, line...), n.at
	n.lines++
}
