package main

import (
	"slices"
	"sync"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// stampBits is how many of a node's ranks spell the number of its frame, by
// seeming to be still starting.
const stampBits = 5

// stopwatch times each heartbeat of one job from its sampling until the page
// shows it or a later one.
type stopwatch struct {
	ranksPerNode int

	mu        sync.Mutex
	unseen    map[int][]stamped // by node
	latencies []time.Duration
}

type stamped struct {
	stamp uint64
	at    time.Time
}

func (s *stopwatch) stamp(node int, frame *wire.Frame) {
	if len(frame.Ranks) < stampBits {
		return
	}
	for bit := range stampBits {
		if r := &frame.Ranks[bit]; frame.Seq>>bit&1 == 1 {
			r.Phase, r.Activity = wire.BeforeInit, wire.Activity{}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unseen[node] = append(s.unseen[node], stamped{frame.Seq % (1 << stampBits), time.Now()})
}

func (s *stopwatch) see(states []api.RankState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for node, unseen := range s.unseen {
		stamp, ok := readStamp(states[min(node*s.ranksPerNode, len(states)):])
		i := slices.IndexFunc(unseen, func(u stamped) bool { return u.stamp == stamp })
		if !ok || i < 0 {
			continue
		}
		for _, u := range unseen[:i+1] {
			s.latencies = append(s.latencies, time.Since(u.at))
		}
		s.unseen[node] = unseen[i+1:]
	}
}

func readStamp(states []api.RankState) (stamp uint64, ok bool) {
	if len(states) < stampBits {
		return 0, false
	}
	for bit, state := range states[:stampBits] {
		if state == api.Starting {
			stamp |= 1 << bit
		} else if state != api.Running {
			return 0, false
		}
	}
	return stamp, true
}

// take returns the latencies since the last call. A heartbeat that has been
// unseen for longer than any of them counts with its wait so far, so that a
// page that stands still cannot look quick.
func (s *stopwatch) take() []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	latencies, longest := s.latencies, slices.Max(append(s.latencies, 0))
	for _, unseen := range s.unseen {
		for _, u := range unseen {
			if waited := time.Since(u.at); waited > longest {
				latencies = append(latencies, waited)
			}
		}
	}
	s.latencies = nil
	return latencies
}
