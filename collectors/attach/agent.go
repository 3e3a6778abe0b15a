package attach

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/spool"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Interval is the time between an agent's samples.
const Interval = time.Second

// Agent is the part of attach that runs on a node.
type Agent struct {
	Filter Filter
	// Node is its own name, and Asked the name by which the session knows it.
	Node, Asked string
}

// Run lists the node's ranks on out, reads a launch's name from in, and reports
// on that launch until in closes, ctx ends or the ranks have gone.
func (a Agent) Run(ctx context.Context, in io.Reader, out io.Writer) error {
	pids, err := proc.PIDs()
	if err != nil {
		return fmt.Errorf("list the processes of %s: %w", a.Node, err)
	}
	sender := rand.Text()[:12]
	say := func(m message) error {
		m.Node, m.Asked = a.Node, a.Asked
		return writeMessage(out, sender, m)
	}
	launches := findRanks(pids, a.Filter)
	if own := findOwn(pids, a.Filter); len(own) > 0 && (len(launches) == 0 || a.Filter.PID != 0) {
		launches[own[0].place.Launch] = own
	}
	var first message
	for _, ranks := range launches {
		first.Found = append(first.Found, partOf(ranks))
	}
	if err := say(first); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chosen := make(chan string, 1)
	go func() {
		defer cancel()
		if lines := bufio.NewScanner(in); lines.Scan() {
			chosen <- lines.Text()
			_, _ = io.Copy(io.Discard, in)
		}
	}()
	select {
	case launch := <-chosen:
		return a.watch(ctx, launches[launch], say)
	case <-ctx.Done():
		return nil
	}
}

func (a Agent) watch(ctx context.Context, found []candidate, say func(message) error) error {
	if len(found) == 0 {
		return nil
	}
	table := &symbols.Table{}
	sampler, roster := stacks.NewSampler(table), partOf(found).Roster
	roster.Machine = vitals.MachineOf(found[0].pid, found[0].env)
	ranks, start := make([]*rank, len(found)), spool.Now()
	for i, c := range found {
		ranks[i] = follow(c, start)
		defer ranks[i].vitals.Close()
	}
	ticker := time.NewTicker(Interval)
	defer ticker.Stop()
	for seq := uint64(1); ; seq++ {
		frame, taken := sampleRanks(ctx, sampler, ranks)
		table.Trim()
		if ctx.Err() != nil {
			return nil
		}
		frame.Launch, frame.Seq = roster.Launch, seq
		m, err := a.encode(withNote(roster, ranks, taken), frame, taken)
		if err == nil {
			m.Watched = frame.At - start
			err = say(m)
		}
		if err != nil || frame.Final {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func sampleRanks(ctx context.Context, sampler *stacks.Sampler, ranks []*rank) (wire.Frame, []wire.Stack) {
	frame := wire.Frame{At: spool.Now(), Interval: Interval, Final: true}
	pids, trackers := make([]int, len(ranks)), make([]*vitals.Tracker, len(ranks))
	for i, r := range ranks {
		frame.Ranks, trackers[i] = append(frame.Ranks, r.signsOfLife(frame.At)), r.vitals
		if !frame.Ranks[i].State.Gone() {
			pids[i], frame.Final = r.vitals.PID(), false
		}
	}
	vitals.CountCosts(trackers, frame.At)
	taken := make([]wire.Stack, len(ranks))
	for i, sample := range sampler.SampleAll(ctx, pids) {
		taken[i] = ranks[i].addStacks(&frame.Ranks[i], sample, frame.At)
	}
	return frame, taken
}

// withNote says what stacks cannot tell about the node's ranks.
func withNote(roster wire.Roster, ranks []*rank, taken []wire.Stack) wire.Roster {
	if slices.ContainsFunc(ranks, func(r *rank) bool { return r.hasPolled }) {
		roster.Note = "Some ranks poll, and stacks cannot tell whether their polls ever succeed."
	}
	if !slices.ContainsFunc(taken, func(s wire.Stack) bool { return s.Missing != wire.StackForbidden }) {
		roster.Source = wire.FromProcess
		roster.Note = "Tracing is forbidden, so there are no stacks. " + taken[0].Detail
	}
	return roster
}

func (a Agent) encode(roster wire.Roster, frame wire.Frame, taken []wire.Stack) (m message, err error) {
	batch := wire.Batch{Node: a.Node, Now: spool.Now(), Rosters: []wire.Roster{roster}, Frames: []wire.Frame{frame}}
	if m.Batch, err = wire.EncodeBatch(&batch); err != nil {
		return m, err
	}
	m.Stacks, err = wire.EncodeStacks(wire.StackReport{Node: a.Node, Stacks: taken})
	return m, err
}
