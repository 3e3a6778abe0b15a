package grid

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// A scale has at most eight steps. That keeps the colours apart, and even
// 100,000 ranks of pure noise then pack into less than 50 kB.
const (
	namedCalls = 6
	rampSteps  = 6
)

// scale sorts heartbeats into the entries of a legend.
type scale struct {
	keys []Key
	code func(*wire.Rank) uint8
}

func scaleFor(mode Mode, samples []*wire.Rank) scale {
	switch mode {
	case ByCall:
		return callScale(samples)
	case ByLag:
		labels := []string{"leading", "1 behind", "2–9 behind", "10–99 behind", "100–999 behind", "1,000 or more behind"}
		return ramp(labels, []float64{1, 2, 10, 100, 1000}, lag(samples))
	case ByOutput:
		labels := []string{"under 5 s", "5–30 s", "30 s–2 min", "2–10 min", "10–60 min", "over 1 h"}
		return ramp(labels, []float64{5, 30, 120, 600, 3600}, func(r *wire.Rank) float64 { return r.SinceOutput.Seconds() })
	case ByCPU:
		labels := []string{"under 5%", "5–25%", "25–50%", "50–90%", "90–150%", "over 150%"}
		return ramp(labels, []float64{5, 25, 50, 90, 150}, func(r *wire.Rank) float64 { return float64(r.CPU) })
	default:
		return memoryScale(samples)
	}
}

// ramp is a scale of rising values. Step i+1 begins at bounds[i]. NaN is no data.
func ramp(labels []string, bounds []float64, value func(*wire.Rank) float64) scale {
	keys := make([]Key, len(labels))
	for i, label := range labels {
		keys[i] = Key{Code: uint8(i), Label: label, Class: "ramp-" + strconv.Itoa(i), Mark: strconv.Itoa(i)}
	}
	return scale{keys, func(r *wire.Rank) uint8 {
		v, step := value(r), 0
		if math.IsNaN(v) {
			return noData
		}
		for step < len(bounds) && v >= bounds[step] {
			step++
		}
		return uint8(step)
	}}
}

// callScale names the most common calls. They are coloured in the order of
// their names, so that colours hold still while counts change.
func callScale(samples []*wire.Rank) scale {
	counts, runtime := map[string]int{}, calls.MPI
	for _, sample := range samples {
		if sample != nil && sample.Torch {
			runtime = calls.Torch
		}
		if sample != nil && sample.Call != "" {
			counts[sample.Call]++
		}
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	names = names[:min(len(names), namedCalls)]
	slices.Sort(names)

	const other, outside = namedCalls, namedCalls + 1
	var keys []Key
	for i, call := range names {
		keys = append(keys, Key{Code: uint8(i), Label: call, Class: "cat-" + strconv.Itoa(i), Mark: string(rune('A' + i))})
	}
	keys = append(keys,
		Key{Code: other, Label: "other calls", Class: "cat-other", Mark: "+"},
		Key{Code: outside, Label: "outside " + runtime.Words().Name, Class: "cat-none", Mark: "·"})
	return scale{keys, func(r *wire.Rank) uint8 {
		switch i := slices.Index(names, r.Call); {
		case i >= 0:
			return uint8(i)
		case r.Call != "":
			return other
		case r.Phase == wire.Unseen:
			return noData
		default:
			return outside
		}
	}}
}

// lag returns how many collectives a rank is behind the leader, on the
// communicator where it is furthest behind. The step that the job's pattern finds counts
// like one more communicator. History has only a rank's last collective, which says nothing
// of its lag where there are several communicators.
func lag(samples []*wire.Rank) func(*wire.Rank) float64 {
	leaders := map[wire.CommID]uint64{}
	for _, sample := range samples {
		if sample != nil {
			positions(sample, func(comm wire.CommID, position uint64) { leaders[comm] = max(leaders[comm], position) })
		}
	}
	comms := len(leaders)
	if _, counted := leaders[ownStep]; counted {
		comms--
	}
	return func(r *wire.Rank) float64 {
		if comms > 1 && r.Comm != 0 && (r.Detail == nil || len(r.Detail.Comms) == 0) {
			return math.NaN()
		}
		var behind uint64
		positions(r, func(comm wire.CommID, position uint64) { behind = max(behind, leaders[comm]-position) })
		return float64(behind)
	}
}

const ownStep wire.CommID = 0 // no communicator has this id

func positions(r *wire.Rank, visit func(wire.CommID, uint64)) {
	if r.HasStep && r.Unit == "" { // a counter that was found may be each rank's own
		visit(ownStep, uint64(max(r.Step, 0)))
	}
	switch {
	case r.Detail != nil && len(r.Detail.Comms) > 0:
		for i := range r.Detail.Comms {
			visit(r.Detail.Comms[i].ID, r.Detail.Comms[i].Position)
		}
	case r.Comm != 0:
		visit(r.Comm, r.Position)
	default:
		visit(wire.World, 0)
	}
}

// memoryScale divides the range up to the largest rank into round steps.
func memoryScale(samples []*wire.Rank) scale {
	largest := uint32(0)
	for _, sample := range samples {
		if sample != nil {
			largest = max(largest, sample.RSSMiB)
		}
	}
	step := math.Exp2(math.Ceil(math.Log2(float64(largest/rampSteps + 1))))
	unit, divisor := "MiB", 1.0
	if step >= 512 {
		unit, divisor = "GiB", 1024
	}
	var labels []string
	var bounds []float64
	for i := 0.0; i < rampSteps; i++ {
		labels = append(labels, fmt.Sprintf("%g–%g %s", i*step/divisor, (i+1)*step/divisor, unit))
		bounds = append(bounds, (i+1)*step)
	}
	return ramp(labels, bounds[:rampSteps-1], func(r *wire.Rank) float64 { return float64(r.RSSMiB) })
}
