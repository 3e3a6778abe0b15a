package efficiency

import (
	"fmt"
	"math"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// leastCost is the least share of its time that a rank must lose, in leastCounted seconds or more.
	leastCost    = 0.1
	leastCounted = 8
	// leastDisplaced is higher, since every node has some other work.
	leastDisplaced = 0.2
	leastIdle      = 0.25
	// mostlyAlone is the share of its time for which a launch must have had the job's cores to itself.
	mostlyAlone = 0.8
)

// lost is shares of time.
type lost struct{ queued, swapping, files float64 }

func (m *Meter) meanCosts(among func(*rank) bool) (mean lost) {
	count := 0.0
	for _, n := range m.nodes {
		for i := range n.ranks {
			if r := &n.ranks[i]; r.costs.Seconds > 0 && among(r) {
				c := r.costs
				mean = lost{mean.queued + float64(c.Crowded) + float64(c.Displaced), mean.swapping + float64(c.Swapping), mean.files + float64(c.Files)}
				count += 100
			}
		}
	}
	count = max(count, 1)
	return lost{mean.queued / count, mean.swapping / count, mean.files / count}
}

// suffering finds the ranks that lose at least a share of their time to something, and the costs of the worst.
func (m *Meter) suffering(kind api.FindingKind, least float64, loss func(*node, *rank) float64) (f api.Finding, worst wire.Costs) {
	var ranks []int32
	most := 0.0
	for _, n := range m.nodes {
		before := len(ranks)
		for i := range n.ranks {
			r := &n.ranks[i]
			if share := loss(n, r); share >= least && r.costs.Seconds >= leastCounted {
				if ranks, f.Share = append(ranks, r.number), f.Share+share; share > most {
					most, worst = share, r.costs
				}
			}
		}
		if len(ranks) > before {
			f.Nodes = append(f.Nodes, n.name)
		}
	}
	f.Kind, f.Ranks, f.Share = kind, rankset.Of(ranks...), f.Share/float64(max(len(ranks), 1))
	return f, worst
}

// causes are the findings that the kernel's counts give.
func (m *Meter) causes() []api.Finding {
	percent := func(of func(wire.Costs) uint8) func(*node, *rank) float64 {
		return func(_ *node, r *rank) float64 { return float64(of(r.costs)) / 100 }
	}
	shared, worst := m.suffering(api.SharedCores, leastCost, percent(func(c wire.Costs) uint8 { return c.Crowded }))
	shared.Text = fmt.Sprintf("%s waiting for a core: %d busy threads of the job share %s.", loses(shared), worst.Threads, count(int(worst.Cores), "core"))
	if inCalls := float64(m.inCalls) / float64(m.beats); inCalls >= 0.5 && 2*shared.Ranks.Len() > m.size {
		shared.Text += fmt.Sprintf(" It may cost far more: %s of the time goes to %s, where a rank may wait for one that has no core.", api.Percent(inCalls), m.runtime.Words().Name)
	}
	shared.Advice = "Give each rank and thread a core of its own: check the launcher's binding, the cores for each task, and `OMP_NUM_THREADS`."

	busy, _ := m.suffering(api.BusyCores, leastDisplaced, percent(func(c wire.Costs) uint8 { return c.Displaced }))
	busy.Text = loses(busy) + " waiting for cores that processes outside the job use."
	busy.Advice = "Look there for stray processes, or for other jobs that are not confined to their own cores."

	swap, _ := m.suffering(api.Swapping, leastCost, percent(func(c wire.Costs) uint8 { return c.Swapping }))
	swap.Text = loses(swap) + " to swapping."
	swap.Advice = "Ask for more memory, or put fewer ranks on each node."

	files, _ := m.suffering(api.FileIO, leastCost, fileShare)
	files.Text = loses(files) + " in file I/O" + m.mostlyInFileCall(files) + "."
	files.Advice = "Read and write less often, in larger pieces, or on a faster file system."

	return slices.DeleteFunc([]api.Finding{shared, busy, swap, files}, func(f api.Finding) bool { return f.Ranks.Empty() })
}

// fileShare believes heartbeats in MPI's own file calls once they are more than chance.
func fileShare(n *node, r *rank) float64 {
	counted := float64(r.costs.Files) / 100
	if sampled := float64(r.inFiles) / float64(max(n.samples, 1)); sampled > leastCost && surprise(sampled, leastCost/2, n.samples) >= -math.Log(byChance) {
		return max(counted, sampled)
	}
	return counted
}

func (m *Meter) mostlyInFileCall(f api.Finding) string {
	var top place
	for _, p := range m.places.all {
		if p.onFiles && p.call != "" && p.beats > top.beats {
			top = p
		}
	}
	if top.beats == 0 || float64(top.beats)/float64(m.beats)*float64(m.size) < f.Share*float64(f.Ranks.Len())/2 {
		return ""
	}
	return ", mostly in " + top.String()
}

// idleCores gives each rank a core at least: what it does with that, the other findings say.
func (m *Meter) idleCores() []api.Finding {
	used, ranks, coreThreads := 0.0, 0, 1
	for _, n := range m.nodes {
		coreThreads = max(coreThreads, int(n.machine.CoreThreads))
		for _, r := range n.ranks {
			if r.costs.Seconds < leastCounted || n.machine.GPU {
				return nil
			}
			used, ranks = used+max(1, float64(r.costs.CPU)/max(100-float64(r.costs.Crowded)-float64(r.costs.Displaced), 1)), ranks+1
		}
	}
	// A scheduler may count hardware threads, and a well-run job may leave all but one a core unused.
	cores := float64(m.job.Cores / coreThreads)
	if ranks < m.size || float64(m.alone) < mostlyAlone*float64(m.sampled) || cores-used < max(1, leastIdle*cores)-0.1 {
		return nil
	}
	f := api.Finding{Kind: api.IdleCores, Share: 1 - used/cores}
	f.Text = fmt.Sprintf("The ranks use %s of the job's %s, so %s of them sit idle.",
		decimal(used), count(int(cores), "core"), api.Percent(f.Share))
	f.Advice = "Ask for fewer cores, or start more ranks or threads, unless the job needs those cores' memory."
	return []api.Finding{f}
}
