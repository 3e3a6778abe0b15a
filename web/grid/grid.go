// Package grid turns the ranks of a launch into the cells of the job page's
// grid, and packs them small enough to send every second.
package grid

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

// Mode is what the cells are coloured by.
type Mode string

// The modes.
const (
	ByState  Mode = "state"
	ByCall   Mode = "call"
	ByLag    Mode = "lag"
	ByOutput Mode = "output"
	ByCPU    Mode = "cpu"
	ByMemory Mode = "memory"
)

// Modes lists the modes in the order of the page's menu.
func Modes() []Mode { return []Mode{ByState, ByCall, ByLag, ByOutput, ByCPU, ByMemory} }

// Label names the mode for a person.
func (m Mode) Label() string {
	return map[Mode]string{
		ByState: "State", ByCall: "Call", ByLag: "Lag behind the leader", ByOutput: "Time since output", ByCPU: "CPU", ByMemory: "Memory",
	}[m]
}

// Grid is one picture of all ranks.
type Grid struct {
	// Cells has a byte for each rank: its state in the low four bits, and the
	// Code of its entry in Legend in the high four.
	Cells  []byte
	Legend []Key
}

// Key is one entry of the legend.
type Key struct {
	Code  uint8  `json:"code"`
	Label string `json:"label"`
	Class string `json:"class"` // the style sheet's name for its colour
	// Mark tells the cell apart without colour. It is empty for a state, which
	// has a shape.
	Mark  string `json:"mark,omitempty"`
	Count int    `json:"count"`
}

// noData is the code of a rank that has no value in the chosen mode.
const noData = 15

// Paint colours the ranks of a launch. Entries that no rank has are left out
// of the legend.
func Paint(launch diagnose.Launch, states []api.RankState, mode Mode) Grid {
	keys, codes := stateKeys(), make([]uint8, len(states))
	if mode == ByState || !slices.Contains(Modes(), mode) {
		for rank, state := range states {
			codes[rank] = uint8(state)
		}
	} else {
		keys = measure(Samples(launch, len(states)), mode, codes)
	}

	cells := make([]byte, len(states))
	var counts [noData + 1]int
	for rank, code := range codes {
		cells[rank] = code<<4 | uint8(states[rank])
		counts[code]++
	}
	legend := []Key{}
	for _, key := range keys {
		if key.Count = counts[key.Code]; key.Count > 0 {
			legend = append(legend, key)
		}
	}
	return Grid{Cells: cells, Legend: legend}
}

// measure fills in each rank's code on the mode's scale, and returns the keys.
func measure(samples []*wire.Rank, mode Mode, codes []uint8) []Key {
	scale := scaleFor(mode, samples)
	for rank, sample := range samples {
		codes[rank] = noData
		if sample != nil && !sample.State.Gone() {
			codes[rank] = scale.code(sample)
		}
	}
	return append(scale.keys, Key{Code: noData, Label: "no data", Class: "s-missing", Mark: "–"})
}

func stateKeys() []Key {
	var keys []Key
	for _, state := range ByUrgency() {
		keys = append(keys, Key{Code: uint8(state), Label: state.String(), Class: "s-" + state.String()})
	}
	return keys
}

// ByUrgency lists the states, starting with the one that most deserves a look.
func ByUrgency() []api.RankState {
	return []api.RankState{
		api.Failed, api.Stopped, api.Silent, api.Lost, api.Missing,
		api.Waiting, api.Stuck, api.Starting, api.Running, api.Idle, api.Ended, api.Exited,
	}
}

// Samples indexes a launch's heartbeats by rank. A rank without one is nil.
func Samples(launch diagnose.Launch, size int) []*wire.Rank {
	samples := make([]*wire.Rank, size)
	for _, node := range launch.Nodes {
		for i := range node.Frame.Ranks {
			sample := &node.Frame.Ranks[i]
			if sample.Rank >= 0 && int(sample.Rank) < size {
				samples[sample.Rank] = sample
			}
		}
	}
	return samples
}

// Host is a node and the ranks on it.
type Host struct {
	Name  string      `json:"name"`
	Ranks rankset.Set `json:"ranks"`
}

// Hosts says which ranks run where, in the order of each node's lowest rank.
func Hosts(launch diagnose.Launch) []Host {
	hosts := make([]Host, 0, len(launch.Nodes))
	for _, node := range launch.Nodes {
		host := Host{Name: node.Name}
		for i := range node.Frame.Ranks {
			host.Ranks.Add(node.Frame.Ranks[i].Rank)
		}
		if !host.Ranks.Empty() {
			hosts = append(hosts, host)
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return int(a.Ranks.First() - b.Ranks.First()) })
	return hosts
}
