package diagnose_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

// The ways in which a call returns without a peer that it seems to need, or a rank
// that seems to have left still acts.

func (s statement) sized(bytes int64) statement {
	return s.with(func(op *modelOp) { op.Bytes = bytes })
}

// inFinalize has a statement made by a callback that MPI_Finalize runs.
func (s statement) inFinalize() statement {
	s.within = "MPI_Finalize"
	return s
}

func doing(effect func(*model, *modelRank)) statement {
	return statement{state: wire.ProcRunning, effect: effect}
}

func cancelLast() statement {
	return doing(func(_ *model, r *modelRank) {
		q := r.requests[len(r.requests)-1]
		q.matched, q.void, q.cancelled = true, true, true
	})
}

// failAll ends every operation with an error after a while, as a revocation or the
// news of a death does.
func failAll(after time.Duration) func(*model, *modelRank) {
	return func(m *model, _ *modelRank) {
		for _, r := range m.ranks {
			for _, q := range r.requests {
				q.matched, q.void, q.doneAt = true, true, m.now+after
			}
		}
	}
}

func failedCollective() statement {
	return doing(func(_ *model, r *modelRank) { r.failures[wire.World]++ })
}

func long(random *rand.Rand) time.Duration { return time.Duration(30+random.IntN(60)) * tick }

// trio gives three ranks their parts; any others get the first part's collectives.
type trio struct {
	*model
	random     *rand.Rand
	slow, a, b int32
}

func (c trio) others(statements ...statement) {
	for rank := range int32(len(c.ranks)) {
		if rank != c.slow && rank != c.a && rank != c.b {
			c.add(rank, statements...)
		}
	}
}

const escapeTag = 5000

// around has b join a collective only after a has come out of it.
func (c trio) around(s statement, late time.Duration) {
	c.add(c.slow, compute(late), s)
	c.add(c.a, s, send(c.b, escapeTag))
	c.add(c.b, recv(c.a, escapeTag), s)
	c.others(s)
}

// escapes each end a program. All of them finish, and look like a hang on the way.
var escapes = map[string]func(trio){
	"a cancelled receive": func(c trio) {
		c.add(c.a, recv(c.b, escapeTag).nonBlocking(), cancelLast(), recv(c.slow, escapeTag).nonBlocking(), waitall())
		c.add(c.slow, compute(long(c.random)), send(c.a, escapeTag))
	},
	"a broadcast from a slow root": func(c trio) { c.around(collective("MPI_Bcast", wire.World, c.slow), long(c.random)) },
	"a long broadcast": func(c trio) {
		d := long(c.random)
		c.around(collective("MPI_Bcast", wire.World, c.slow).sized(int64(d/time.Second)*(100<<20)).taking(d), 0)
	},
	"a reduction of the program's own": func(c trio) {
		c.around(collective("MPI_Reduce", wire.World, c.slow).sized(-1).taking(long(c.random)), 0)
	},
	"a scan": func(c trio) {
		order := slices.Sorted(slices.Values([]int32{c.slow, c.a, c.b}))
		c.slow, c.a, c.b = order[0], order[1], order[2]
		c.around(collective("MPI_Scan", wire.World, wire.None), long(c.random))
	},
	"a collective of nothing": func(c trio) {
		empty := allreduce().sized(0).nonBlocking()
		c.add(c.slow, compute(long(c.random)), send(c.a, escapeTag), empty, waitall())
		c.add(c.a, empty, recv(c.slow, escapeTag).nonBlocking(), waitall(), send(c.b, escapeTag))
		c.add(c.b, recv(c.a, escapeTag), empty, waitall())
		c.others(empty, waitall())
	},
	"roots that differ and do no harm": func(c trio) {
		for rank := range int32(len(c.ranks)) {
			c.add(rank, collective("MPI_Bcast", wire.World, rank).sized(0), allreduce().sized(1<<30).taking(5*time.Second))
		}
	},
	"a barrier in a callback": func(c trio) {
		c.add(c.a, barrier().inFinalize())
		c.add(c.slow, compute(long(c.random)), barrier())
		c.add(c.b, barrier())
		c.others(barrier())
	},
	"a send from a slow callback": func(c trio) {
		c.add(c.slow, compute(long(c.random)).inFinalize(), send(c.a, escapeTag).inFinalize())
		c.add(c.a, recv(c.slow, escapeTag))
	},
	"a collective that failed and is tried again": func(c trio) {
		s := allreduce().taking(long(c.random))
		c.add(c.a, failedCollective(), s)
		c.add(c.slow, allreduce())
		c.add(c.b, allreduce())
		c.others(allreduce())
	},
	"a revocation": func(c trio) {
		c.recovers, c.revocable = true, true
		c.add(c.a, barrier(), recv(c.b, escapeTag))
		c.add(c.b, barrier(), recv(c.a, escapeTag))
		c.add(c.slow, barrier(), compute(long(c.random)), doing(failAll(0)))
		c.others(barrier())
	},
	"a death that is survived": func(c trio) {
		c.recovers = true
		dies := crash()
		dies.lasts, dies.effect = 10*time.Second, failAll(long(c.random))
		c.add(c.a, barrier(), recv(c.slow, escapeTag))
		c.add(c.slow, barrier(), compute(time.Second), dies)
		c.add(c.b, barrier())
		c.others(barrier())
	},
}

func TestProgramsThatFinishAreNeverProvedHung(t *testing.T) {
	for name, escape := range escapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range *programs / 10 {
				random := rand.New(rand.NewPCG(seed, 3))
				m := randomBody(random, 3)
				order := random.Perm(len(m.ranks))
				escape(trio{m, random, int32(order[0]), int32(order[1]), int32(order[2])})
				for rank := range int32(len(m.ranks)) {
					m.add(rank, finalize())
				}
				watch(m, random, time.Hour, func(v api.Verdict) bool {
					if v.Proved {
						t.Fatalf("seed %d, after %v: %s", seed, m.now, v.Summary)
					}
					return true
				})
				if !m.finished() {
					t.Fatalf("seed %d: the model did not finish", seed)
				}
			}
		})
	}
}

// Each of these differs from an escape only in that nothing can come of waiting.
func TestHangsThatLookLikeEscapes(t *testing.T) {
	bcast := collective("MPI_Bcast", wire.World, 0)
	all := func(change func(*wire.Detail)) func(*diagnose.Launch) {
		return on("0-9", func(r *wire.Rank) { change(r.Detail) })
	}
	revocable := all(func(d *wire.Detail) { d.Recovers, d.Revocable = true, true })
	check(t, []scenario{
		{name: "a cancelled receive beside one that nobody answers", programs: programsByRanks{
			"0": {recv(1, 0).nonBlocking(), cancelLast(), recv(2, 4).nonBlocking(), waitall()}, "1": {compute(forever)}, "2": {}},
			health: api.Hung, kind: api.MissingRank, culprits: "2"},
		{name: "a root that has left", programs: programsByRanks{"0": {}, "1": {bcast}, "2": {compute(forever)}},
			health: api.Hung, kind: api.MissingRank, culprits: "0"},
		{name: "a slow root is blamed, and not who waits behind", programs: programsByRanks{"0": {compute(forever)}, "1": {bcast}, "2": {recv(1, 0)}},
			health: api.Stalled, kind: api.MissingRank, culprits: "0"},
		{name: "a broadcast that does synchronise", programs: programsByRanks{"0-1": {bcast.sized(4 << 20).taking(forever)}, "2": {recv(1, 0)}},
			health: api.Hung, kind: api.Deadlock, culprits: "1-2"},
		{name: "a root alone with much to send", programs: programsByRanks{"0": {bcast.sized(1 << 40).taking(forever)}, "1-2": {}},
			health: api.Hung, kind: api.CollectiveMismatch, culprits: "0"},
		{name: "errors return, and nobody has died", programs: programsByRanks{"0": {recv(1, 0)}, "1": {}},
			change: all(func(d *wire.Detail) { d.Recovers = true }), health: api.Hung, kind: api.MissingRank, culprits: "1"},
		{name: "nobody is left to revoke", programs: programsByRanks{"0": {recv(1, 0)}, "1": {recv(0, 0)}},
			change: revocable, health: api.Hung, kind: api.Deadlock, culprits: "0-1"},
		{name: "all members had the same error", programs: programsByRanks{"0": {failedCollective(), barrier()}, "1": {failedCollective()}},
			health: api.Hung, kind: api.MissingRank, culprits: "1"},
		{name: "a call that the table does not know", programs: programsByRanks{"0": {message("MPIX_Recv", wire.Receive, 1, 0)}, "1": {}},
			health: api.Stalled, kind: api.MissingRank, culprits: "1"},
		{name: "a callback that never returns", programs: programsByRanks{"0": {recv(1, 0)}, "1": {compute(forever).inFinalize()}},
			health: api.Stalled, kind: api.MissingRank, culprits: "1", says: "is inside MPI_Finalize, where its clean-up callbacks run"},
	})
}

func TestProofNamesOnlyAMessageThatIsMissing(t *testing.T) {
	receives := []statement{recv(1, 0).nonBlocking(), recv(1, 1).nonBlocking(), recv(1, 2).nonBlocking(), waitall()}
	for name, c := range map[string]struct {
		programs programsByRanks
		want     string
	}{
		"one of three": {programsByRanks{"0": receives, "1": {send(0, 0), send(0, 2), barrier()}}, "for a message from rank 1 with tag 1"},
		"two of three": {programsByRanks{"0": receives, "1": {send(0, 0), barrier()}}, "for a message from rank 1 with tag 1"},
		"three of five": {programsByRanks{
			"0": append([]statement{recv(1, 3).nonBlocking(), recv(1, 4).nonBlocking()}, receives...), "1": {send(0, 0), send(0, 3), barrier()}}, "for a message from rank 1;"},
		"from one who left": {programsByRanks{"0": receives, "1": {send(0, 0), send(0, 1)}}, "to receive a message with tag 2"},
		"one of two sends": {programsByRanks{
			"0": {send(1, 0).big().nonBlocking(), send(1, 1).big().nonBlocking(), waitall()}, "1": {recv(0, 0), barrier()}}, "to send to rank 1 with tag 1"},
	} {
		m := scenario{programs: c.programs}.model(t)
		m.runFor(5 * time.Second)
		v, _ := m.judge(nil)
		if text := strings.Replace(v.Summary, ". Rank 1 never", "; Rank 1 never", 1); !v.Proved || !strings.Contains(text, c.want) || strings.Contains(text, "tag 0") {
			t.Errorf("%s: proved %t: %s", name, v.Proved, v.Summary)
		}
	}
}

func TestProofGivesALineOnlyForTheRanksThatAreAtIt(t *testing.T) {
	m := scenario{programs: programsByRanks{"0-1": {barrier()}, "2": {compute(tick), barrier()}, "3": {}}}.model(t)
	m.runFor(5 * time.Second)
	if v, _ := m.judge(nil); !strings.Contains(v.Summary, "ranks 0-1 have waited 5 s for it in MPI_Barrier #1 on MPI_COMM_WORLD at app.c:1. Rank 2 is held up") {
		t.Error(v.Summary)
	}
}
