package web

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/web/grid"
	"github.com/rankwatch/rankwatch/web/parts"
)

const (
	chartSpan   = 15 * time.Minute
	chartPoints = 180
	callsShown  = 8
	panelLines  = 40
)

type panel struct {
	rank      int32
	state     api.RankState
	process   read.Process // zero if it never reported
	sample    *wire.Rank   // likewise nil
	history   []frames.Sample
	log       logView
	unflushed []stacktree.Unflushed
	takenAt   time.Time // when unflushed was read
	messages  []string
}

func showPanel(ctx context.Context, s *jobPage) (templ.Component, error) {
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	panel, err := readPanel(ctx, s, chi.URLParamFromCtx(ctx, "rank"))
	return rankPanel(s, panel), err
}

// parseRank refuses a rank that none of the job's launches has. A page that follows
// the job may have been opened on one that is larger than the present one.
func parseRank(ctx context.Context, s *jobPage, text string) (int32, error) {
	rank, err := whole("rank", text)
	if err != nil || rank < int64(s.size()) {
		return int32(rank), err
	}
	exists, err := s.HasHadRank(ctx, rank)
	if err == nil && !exists {
		err = api.Refuse(http.StatusNotFound, "there is no rank %d in this launch of %d", rank, s.size())
	}
	return int32(rank), err
}

func (s *jobPage) size() int { return max(s.Launch.Size, len(s.view.States)) }

func readPanel(ctx context.Context, s *jobPage, text string) (*panel, error) {
	rank, err := parseRank(ctx, s, text)
	if err != nil {
		return nil, err
	}
	v := &panel{rank: rank}
	if int(rank) < len(s.view.States) {
		v.state, v.sample = s.view.States[rank], grid.Samples(s.view.Launch, len(s.view.States))[rank]
	}
	processes, err := s.Processes(ctx, rank, rank)
	if err != nil || len(processes) == 0 {
		return v, err
	}
	v.process = processes[0]

	span := min(chartSpan, s.view.At.Sub(s.Launch.StartedAt))
	step := max(time.Second, span/chartPoints).Round(time.Second)
	// Whole steps keep the charts from jittering between updates.
	from := s.view.At.Add(-span).Truncate(step)
	if v.history, err = s.Heartbeats(ctx, rank, from, s.view.At, step); err != nil {
		return nil, err
	}
	if !s.SeesOutput() {
		v.messages = messagesOf(rank, pendingMessages(s, nil, v.sample))
		return v, nil
	}
	out, err := s.Output(ctx, &rank, "")
	if err == nil {
		v.log, err = backward(ctx, out, 0, panelLines)
		v.log.removed, v.log.uncaptured, v.log.rank = out.Removed, out.Uncaptured, &rank
	}
	if err != nil {
		return nil, err
	}
	tree, err := s.stacks(ctx)
	if tree != nil {
		v.unflushed = slices.DeleteFunc(tree.Unflushed, func(u stacktree.Unflushed) bool { return !u.Ranks.Has(rank) })
		v.takenAt = tree.TakenAt
	}
	v.messages = messagesOf(rank, pendingMessages(s, tree, v.sample))
	return v, err
}

// messagesOf lists a rank's pending messages, or says that they are not known.
func messagesOf(rank int32, all stacktree.Messages) []string {
	if !all.Known.Has(rank) {
		return []string{"Unavailable: the probe lists them for a rank that is standing still."}
	}
	var lines []string
	for _, message := range all.Pending {
		if message.Rank == rank {
			lines = append(lines, message.String())
		}
	}
	if all.Incomplete.Has(rank) {
		return append(lines, "It has more than are listed.")
	}
	if lines == nil {
		return []string{"None."}
	}
	return lines
}

// recentCalls returns the first heartbeat of each of the latest things that the
// rank was seen doing, newest first.
func (v *panel) recentCalls() []frames.Sample {
	calls := slices.CompactFunc(slices.Clone(v.history), func(a, b frames.Sample) bool {
		return activity(a.Rank) == activity(b.Rank) && a.Site == b.Site
	})
	slices.Reverse(calls)
	return parts.First(calls, callsShown)
}

func activity(r wire.Rank) string {
	words := calls.RuntimeOf(&r).Words()
	switch {
	case r.State == wire.ProcKilled:
		return fmt.Sprintf("killed by signal %d", r.Exit)
	case r.State == wire.ProcExited:
		return fmt.Sprintf("exited with status %d", r.Exit)
	case r.State.Gone():
		return "gone"
	case r.Call == "" && r.Phase == wire.Unseen:
		return words.Call + "s not visible"
	case r.Call == "" && r.Phase == wire.BeforeInit:
		return "before " + words.Init
	case r.Call == "":
		return "outside " + words.Name
	case r.Polling:
		return "polling " + r.Call
	case r.Kind == wire.Collective && r.Position > 0:
		return fmt.Sprintf("%s #%d", r.Call, r.Position)
	default:
		return r.Call
	}
}

// callSite is where a rank made its call or, outside one, where it is or made its last.
func callSite(r wire.Rank) string {
	place := terminal.Line(r.Site.String())
	if place != "" && r.Call == "" && !r.Here {
		return "last call in " + place
	}
	return place
}

func processState(state wire.ProcState) string {
	return cmp.Or(map[wire.ProcState]string{
		wire.ProcRunning:  "running (R)",
		wire.ProcSleeping: "sleeping (S)",
		wire.ProcInKernel: "in the kernel (D)",
		wire.ProcStopped:  "stopped (T)",
		wire.ProcUnknown:  "not known",
	}[state], "gone")
}

func blockedIn(detail *wire.Detail) (calls []string) {
	if detail == nil {
		return nil
	}
	for _, thread := range detail.Threads {
		switch {
		case thread.Syscall != "" && thread.Target != "":
			calls = append(calls, thread.Syscall+" on "+thread.Target)
		case thread.Syscall != "":
			calls = append(calls, thread.Syscall)
		}
	}
	return calls
}

// series is a chart's data as uPlot takes it: the times, then each line.
func series(history []frames.Sample, lines ...func(frames.Sample) float64) string {
	lines = slices.Insert(lines, 0, func(s frames.Sample) float64 { return float64(s.At.UnixMilli()) / 1000 })
	data := make([][]float64, len(lines))
	for i, value := range lines {
		for _, sample := range history {
			data[i] = append(data[i], value(sample))
		}
	}
	text, _ := json.Marshal(data) // a heartbeat's numbers are finite
	return string(text)
}

func cpuOf(s frames.Sample) float64     { return float64(s.CPU) }
func memoryOf(s frames.Sample) float64  { return float64(s.RSSMiB) }
func readsOf(s frames.Sample) float64   { return float64(s.ReadKiB) }
func writtenOf(s frames.Sample) float64 { return float64(s.WriteKiB) }

func (v *panel) step() string {
	return (&api.Progress{Unit: api.UnitOf(v.sample.Counter), Step: v.sample.Value(), Total: v.sample.Total}).String()
}
