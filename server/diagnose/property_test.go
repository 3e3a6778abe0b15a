package diagnose_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

var programs = flag.Uint64("programs", 1000, "how many random programs each property is tried on")

// randomProgram is correct by construction: all ranks take their parts of one
// sequence of exchanges, so it ends even if every call synchronises.
func randomProgram(random *rand.Rand) *model {
	m := randomBody(random, 2)
	for rank := range int32(len(m.ranks)) {
		m.add(rank, finalize())
	}
	return m
}

// randomBody is such a program of at least that many ranks, up to its last barrier.
func randomBody(random *rand.Rand, least int) *model {
	size := least + random.IntN(11-least)
	var teams [][]int32
	for range random.IntN(4) {
		var team []int32
		for _, rank := range random.Perm(size)[:2+random.IntN(size-1)] {
			team = append(team, int32(rank))
		}
		teams = append(teams, team)
	}
	m := newModel(size, teams...)
	for tag := range int32(5 + random.IntN(20)) {
		comm := wire.World
		if n := random.IntN(len(teams) + 1); n < len(teams) {
			comm = teamID(n)
		}
		exchanges := []func(*model, *rand.Rand, wire.CommID, int32){addCollective, addCollective, addChain, addHalo, addGather, addWork}
		exchanges[random.IntN(len(exchanges))](m, random, comm, tag)
	}
	for rank := range int32(size) {
		m.add(rank, barrier())
	}
	return m
}

// sometimesLong is mostly nothing, and now and then long enough to look like a hang.
func sometimesLong(random *rand.Rand) time.Duration {
	if random.IntN(5) > 0 {
		return 0
	}
	return time.Duration(random.IntN(80)) * tick
}

func randomWait(random *rand.Rand) statement {
	return []statement{waitall(), waitall(), poll()}[random.IntN(3)]
}

func randomSend(random *rand.Rand, comm wire.CommID, to, tag int32) statement {
	s := send(to, tag).on(comm).taking(sometimesLong(random))
	if random.IntN(2) == 0 {
		return s.big()
	}
	return s
}

func addCollective(m *model, random *rand.Rand, comm wire.CommID, _ int32) {
	root := random.Int32N(int32(len(m.comms[comm])))
	s := []statement{
		collective("MPI_Allreduce", comm, wire.None), collective("MPI_Barrier", comm, wire.None),
		collective("MPI_Bcast", comm, root), collective("MPI_Reduce", comm, root),
	}[random.IntN(4)].taking(sometimesLong(random))
	blocking := random.IntN(4) > 0
	for _, rank := range m.comms[comm] {
		if blocking {
			m.add(rank, s)
		} else {
			m.add(rank, s.nonBlocking(), compute(sometimesLong(random)), randomWait(random))
		}
	}
}

func addChain(m *model, random *rand.Rand, comm wire.CommID, tag int32) {
	members := m.comms[comm]
	for i := range int32(len(members) - 1) {
		m.add(members[i], randomSend(random, comm, i+1, tag))
		m.add(members[i+1], recv(i, tag).on(comm))
	}
}

func addHalo(m *model, random *rand.Rand, comm wire.CommID, tag int32) {
	size := int32(len(m.comms[comm]))
	for i, rank := range m.comms[comm] {
		left, right := (int32(i)+size-1)%size, (int32(i)+1)%size
		m.add(rank, recv(left, tag).on(comm).nonBlocking(), recv(right, tag+1000).on(comm).nonBlocking(),
			randomSend(random, comm, right, tag).nonBlocking(), randomSend(random, comm, left, tag+1000).nonBlocking())
		if random.IntN(3) == 0 {
			m.add(rank, waitany(), waitany(), waitany(), waitany())
		} else {
			m.add(rank, randomWait(random))
		}
	}
}

func addGather(m *model, random *rand.Rand, comm wire.CommID, tag int32) {
	members := m.comms[comm]
	for _, rank := range members[1:] {
		m.add(rank, randomSend(random, comm, 0, tag))
		m.add(members[0], recv(wire.Any, tag).on(comm))
	}
}

func addWork(m *model, random *rand.Rand, comm wire.CommID, _ int32) {
	for _, rank := range m.comms[comm] {
		m.add(rank, compute(sometimesLong(random)))
	}
}

// watch runs a model for a while, as nodes sample it at moments of their own,
// date their samples a little wrongly, and deliver them up to 3 s late.
func watch(m *model, random *rand.Rand, limit time.Duration, judged func(api.Verdict) bool) {
	type delivery struct {
		node   int
		sample diagnose.Node
		at     time.Duration
	}
	nodes := slices.Collect(slices.Chunk(m.comms[wire.World], 1+random.IntN(3)))
	launch := diagnose.Launch{Size: len(m.ranks), StartedAt: epoch()}
	due, lag := make([]time.Duration, len(nodes)), make([]time.Duration, len(nodes))
	for i, ranks := range nodes {
		launch.Nodes = append(launch.Nodes, m.node(fmt.Sprint("n", i), ranks...))
		due[i], lag[i] = time.Duration(random.IntN(10))*tick, time.Duration(random.IntN(2)*random.IntN(30))*tick
	}
	var underWay []delivery
	for m.now < limit && !m.finished() {
		m.advance()
		for i, ranks := range nodes {
			if m.now >= due[i] {
				sample := m.node(launch.Nodes[i].Name, ranks...)
				sample.SampledAt = sample.SampledAt.Add(time.Duration(random.IntN(4)) * tick)
				underWay, due[i] = append(underWay, delivery{i, sample, m.now + lag[i]}), m.now+time.Second
			}
		}
		news := false
		underWay = slices.DeleteFunc(underWay, func(d delivery) bool {
			if d.at <= m.now {
				launch.Nodes[d.node], news = d.sample, true
			}
			return d.at <= m.now
		})
		if news {
			if v, _ := explain.Verdict(launch, epoch().Add(m.now), diagnose.Limits{StallAfter: 20 * time.Second, HungAfter: time.Hour}); !judged(v) {
				return
			}
		}
	}
}

func TestCorrectProgramsAreNeverProvedHung(t *testing.T) {
	t.Parallel()
	for seed := range *programs {
		random := rand.New(rand.NewPCG(seed, 1))
		m := randomProgram(random)
		watch(m, random, time.Hour, func(v api.Verdict) bool {
			// Nothing in these programs takes as long as StallAfter, so none may stall either.
			if v.Health != api.OK {
				t.Fatalf("seed %d, after %v: %s: %s", seed, m.now, v.Health, v.Summary)
			}
			return true
		})
		if !m.finished() {
			t.Fatalf("seed %d: the model did not finish a correct program", seed)
		}
	}
}

// plant breaks one rank's program, and returns the rank and the fault's name.
func plant(m *model, random *rand.Rand) (int32, string) {
	rank := random.Int32N(int32(len(m.ranks)))
	r := m.ranks[rank]
	at := random.IntN(len(r.program) - 1)
	s := r.program[at]
	if random.IntN(3) > 0 && s.kind == wire.Collective && !s.leaves {
		r.program[at] = collective("MPI_Alltoall", s.ops[0].Comm, wire.None)
		return rank, "wrong collective"
	}
	// Whose message a wildcard lacks cannot be known, so those sends are left alone.
	if s.kind == wire.Send && slices.ContainsFunc(m.ranks[m.comms[s.ops[0].Comm][s.ops[0].Peer]].program, func(other statement) bool {
		return other.call == "MPI_Recv" && other.ops[0].Tag == s.ops[0].Tag && other.ops[0].Peer != wire.Any
	}) {
		r.program = slices.Delete(r.program, at, at+1)
		return rank, "send left out"
	}
	names := []string{"stopped", "endless loop", "blocked", "crashed", "early finalize"}
	n := random.IntN(len(names))
	r.program = append(r.program[:at:at], []statement{stop(), compute(forever), block("read", "stdin"), crash(), finalize()}[n])
	return rank, names[n]
}

func TestThePlantedCulpritIsNamed(t *testing.T) {
	t.Parallel()
	for seed := range *programs {
		random := rand.New(rand.NewPCG(seed, 2))
		m := randomProgram(random)
		culprit, fault := plant(m, random)
		// Let every rank run as far as it can, then judge the hang that is left.
		for slices.ContainsFunc(m.ranks, func(r *modelRank) bool { return m.now-r.since < 21*time.Second }) {
			m.advance()
		}
		var last api.Verdict
		watch(m, random, m.now+5*time.Second, func(v api.Verdict) bool { last = v; return true })

		alone := fault != "send left out" && fault != "wrong collective"
		// A rank that merely goes on is one of many that a wildcard could be waiting for.
		unknowable := (!alone || fault == "early finalize") && fault != "wrong collective" && waitsForAnyone(m)
		switch {
		case last.Health.Alarming() && unknowable:
		case !last.Health.Alarming() || !last.Culprits.Has(culprit):
			t.Errorf("seed %d: rank %d, %s: %s, blaming %q: %s", seed, culprit, fault, last.Health, last.Culprits, last.Summary)
		case alone && last.Culprits.Len() > 1:
			t.Errorf("seed %d: rank %d, %s: bystanders are blamed: %s", seed, culprit, fault, last.Summary)
		case last.Proved && slices.Contains([]string{"stopped", "endless loop", "blocked"}, fault):
			t.Errorf("seed %d: rank %d, %s, could still go on: %s", seed, culprit, fault, last.Summary)
		}
	}
}

func waitsForAnyone(m *model) bool {
	return slices.ContainsFunc(m.ranks, func(r *modelRank) bool {
		return slices.ContainsFunc(r.requests, func(q *request) bool { return q.Peer == wire.Any })
	})
}
