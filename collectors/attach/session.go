package attach

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// reachTimeout is how long one route gets to bring a node's first answer.
const reachTimeout = 20 * time.Second

// Launch is an MPI_COMM_WORLD that the agents have found.
type Launch struct {
	Key     string
	Job     wire.Job
	Command string
	Size    int // 0 if its launcher does not say
	Ranks   rankset.Set
	Nodes   []string
	// Probed is set if it was launched under rankwatch after all.
	Probed bool
}

// Node is the latest from one agent.
type Node struct {
	Name    string
	Roster  wire.Roster
	Frame   wire.Frame
	Stacks  []wire.Stack
	HeardAt time.Time
	// Watched is the time from the node's first sample to this one.
	Watched time.Duration
}

// Session is the agents of one target.
type Session struct {
	target      Target
	connections []*connection
	news        chan struct{} // something has arrived or ended

	mu       sync.Mutex
	answers  map[string]message // the first of each node, by the name that it was asked by
	failures map[string][]string
	nodes    map[string]Node
}

// Open starts an agent on each of a target's nodes, and waits for what they
// find. Nodes must have this program at the same path, binary.
func Open(ctx context.Context, target Target, binary string) *Session {
	s := &Session{
		target: target, news: make(chan struct{}, 1),
		answers: map[string]message{}, failures: map[string][]string{}, nodes: map[string]Node{},
	}
	agent := []string{binary, AgentCommand, "--uid=" + strconv.Itoa(target.Filter.UID)}
	if target.Filter.JobID != "" {
		agent = append(agent, "--scheduler="+string(target.Filter.Scheduler), "--job="+target.Filter.JobID)
	}
	if target.Filter.PID != 0 {
		agent = append(agent, "--pid="+strconv.Itoa(target.Filter.PID))
	}
	for _, route := range target.routes {
		if waiting := s.unanswered(target.Nodes); len(waiting) > 0 && ctx.Err() == nil {
			s.try(ctx, route(waiting, agent))
		}
	}
	return s
}

// try starts commands, and waits until each has brought all its answers or failed.
func (s *Session) try(ctx context.Context, commands []scheduler.Command) {
	var started []*connection
	for _, command := range commands {
		started = append(started, connect(command, s.receive, s.announce))
	}
	s.connections = append(s.connections, started...)
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	pending := func(c *connection) bool { return !c.over() && len(s.unanswered(c.Nodes)) > 0 }
	for slices.ContainsFunc(started, pending) && ctx.Err() == nil {
		select {
		case <-s.news:
		case <-ctx.Done():
		}
	}
	for _, c := range started {
		for _, node := range s.unanswered(c.Nodes) {
			s.failures[node] = append(s.failures[node], c.failure())
		}
	}
}

func (s *Session) unanswered(nodes []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		_, answered := s.answers[node]
		return answered
	})
}

func (s *Session) announce() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

func (s *Session) receive(m message) {
	defer s.announce()
	if m.Batch == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.answers[m.Asked] = m
		return
	}
	batch, batchErr := wire.DecodeBatch(m.Batch)
	report, reportErr := wire.DecodeStacks(m.Stacks)
	if batchErr != nil || reportErr != nil || len(batch.Rosters) != 1 || len(batch.Frames) != 1 {
		return // the node shows as silent
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A node that was reached twice has two agents, and the one that is ahead speaks.
	if batch.Frames[0].Seq > s.nodes[m.Node].Frame.Seq {
		s.nodes[m.Node] = Node{m.Node, batch.Rosters[0], batch.Frames[0], report.Stacks, time.Now(), m.Watched}
	}
}

// Unreached says, for each node that has no agent, what was tried.
func (s *Session) Unreached() []string {
	var lines []string
	for _, node := range s.unanswered(s.target.Nodes) {
		for _, failure := range slices.Compact(s.failures[node]) {
			lines = append(lines, fmt.Sprintf("cannot reach %s: %s", node, failure))
		}
	}
	return lines
}

// Launches lists what the agents found, oldest first.
func (s *Session) Launches() []Launch {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, user := map[string]Launch{}, userName(s.target.Filter.UID)
	for _, asked := range slices.Sorted(maps.Keys(s.answers)) {
		for _, part := range s.answers[asked].Found {
			key := part.Roster.Launch
			if len(s.target.Launches) == 0 || slices.Contains(s.target.Launches, key) {
				part.Job.User = user
				found[key] = found[key].with(part, s.answers[asked].Node)
			}
		}
	}
	isOwn := func(key string) bool { return strings.HasPrefix(key, ownPrefix) }
	if slices.ContainsFunc(slices.Collect(maps.Keys(found)), func(key string) bool { return !isOwn(key) }) {
		maps.DeleteFunc(found, func(key string, _ Launch) bool { return isOwn(key) })
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Launch) int {
		return cmp.Or(cmp.Compare(b.Job.Age, a.Job.Age), cmp.Compare(a.Key, b.Key))
	})
}

func (l Launch) with(part launchPart, node string) Launch {
	if l.Job.Name == "" { // Grid Engine names the job only on its first node
		l.Job = part.Job
	}
	l.Key, l.Command = part.Roster.Launch, cmp.Or(l.Command, part.Roster.Command)
	l.Size, l.Probed = max(l.Size, part.Roster.Size), l.Probed || part.Probed
	if !slices.Contains(l.Nodes, node) {
		l.Nodes = append(l.Nodes, node)
	}
	for _, member := range part.Roster.Members {
		l.Ranks.Add(member.Rank)
	}
	return l
}

// Watch tells the agents to sample a launch. Those with no part in it leave.
func (s *Session) Watch(launch Launch) {
	for _, c := range s.connections {
		c.tell(launch.Key)
	}
}

// Nodes returns the latest from each node, by name.
func (s *Session) Nodes() []Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
}

// Over reports whether every agent has left.
func (s *Session) Over() bool {
	return !slices.ContainsFunc(s.connections, func(c *connection) bool { return !c.over() })
}

// Close ends the agents. The job goes on as it was.
func (s *Session) Close() {
	var all sync.WaitGroup
	for _, c := range s.connections {
		all.Go(c.close)
	}
	all.Wait()
}
