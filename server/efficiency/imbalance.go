package efficiency

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

const (
	// leastLoss is the smallest share of time lost that is worth a finding, in all and at one place.
	leastLoss, leastLossAtPlace = 0.15, 0.1
	// byChance is how often a balanced job may seem to have a rank that is late.
	byChance     = 0.005
	leastSamples = 10
	// leastBesideWork is the share of the waits at a place that must have been seen beside a rank at work.
	leastBesideWork = 0.75
	sitesNamed      = 2
)

// The views of all work, beside those of each place.
const allWork, recentWork = -1, -2

// view gives the share of some samples at which a node's rank was not waiting.
type view func(n *node, i int) (share float64, samples uint32)

func overLaunch(n *node, i int) (float64, uint32) {
	return float64(n.ranks[i].working+n.ranks[i].inFiles) / float64(n.samples), n.samples
}

func lately(n *node, i int) (float64, uint32) {
	return float64(n.ranks[i].recent) / float64(n.recent), n.recent
}

func atPlace(place int) view {
	return func(n *node, i int) (float64, uint32) {
		if place >= len(n.waits) || n.waits[place] == nil {
			return 1, n.samples
		}
		return 1 - float64(n.waits[place][i])/float64(n.samples), n.samples
	}
}

// lateSet is ranks that wait less than the rest.
type lateSet struct {
	ranks rankset.Set
	// own and others are the mean shares of time in which they, and the rest, do not wait.
	own, others float64
}

func (l lateSet) loss() float64 { return l.own - l.others }

// each visits the ranks that have enough samples.
func (m *Meter) each(v view, visit func(r *rank, share float64, samples uint32)) {
	for _, n := range m.nodes {
		for i := 0; n.samples >= leastSamples && i < len(n.ranks); i++ {
			share, samples := v(n, i)
			visit(&n.ranks[i], share, samples)
		}
	}
}

// surprise is minus the logarithm of Chernoff's bound on seeing a share in so many samples, if it is really usual.
func surprise(seen, usual float64, samples uint32) float64 {
	n := float64(samples)
	usual = min(max(usual, 1/n), 1-1/n)
	term := func(a, b float64) float64 { return a * math.Log(max(a, 1e-9)/b) }
	return n * (term(seen, usual) + term(1-seen, 1-usual))
}

// late finds the ranks that stand out in a view by more than chance, among all of them.
func (m *Meter) late(key int, v view, least float64) lateSet {
	const steps = 1000
	var ranksAt [steps + 1]int
	count, mean := 0, 0.0
	m.each(v, func(_ *rank, share float64, _ uint32) {
		ranksAt[int(math.Round(share*steps))]++
		count, mean = count+1, mean+share
	})
	if count < 2 {
		return lateSet{}
	}
	median := 0
	for below := ranksAt[0]; 2*below < count; below += ranksAt[median] {
		median++
	}
	// Where most ranks are late, it is the mean that they stand out from. Among few, what is usual is uncertain too.
	usual := min(float64(median)/steps, mean/float64(count))
	enough := math.Log(float64(count)/byChance) * float64(count) / float64(count-1)
	var ranks []int32
	was := m.named[key].ranks
	m.each(v, func(r *rank, share float64, samples uint32) {
		// A rank once named stays so until it has clearly caught up.
		if bar := 1 - 0.3*float64(bit(was.Has(r.number))); share-usual >= bar*least && surprise(share, usual, samples) >= bar*bar*enough {
			ranks = append(ranks, r.number)
		}
	})
	m.named[key] = m.measure(v, rankset.Of(ranks...))
	return m.named[key]
}

func (m *Meter) measure(v view, ranks rankset.Set) lateSet {
	var sums, counts [2]float64
	if !ranks.Empty() {
		m.each(v, func(r *rank, share float64, _ uint32) {
			i := bit(ranks.Has(r.number))
			sums[i], counts[i] = sums[i]+share, counts[i]+1
		})
	}
	return lateSet{ranks, sums[1] / max(counts[1], 1), sums[0] / max(counts[0], 1)}
}

// imbalance returns the load balance, or 0, and who waits for whom.
func (m *Meter) imbalance(over bool) (balance float64, findings []api.Finding) {
	late := m.late(allWork, overLaunch, leastLoss)
	switch {
	case !late.ranks.Empty():
		findings = m.stragglers(late, overLaunch, "", m.mostlyAt(late))
	case !over && slices.ContainsFunc(m.nodes, func(n *node) bool { return n.samples > n.recent }):
		if recent := m.late(recentWork, lately, leastLoss); !recent.ranks.Empty() {
			findings = m.stragglers(recent, lately, " in the last few minutes", "")
		}
	}
	// Ranks may take turns at being late. That the ones which never wait at a place work
	// meanwhile, and are not in a call at another line, only a node's own frames show.
	for i, p := range m.places.all {
		if !p.ofAll || p.onFiles || float64(p.beats) < leastLossAtPlace/4*float64(m.beats) || float64(p.besideWork) < leastBesideWork*float64(p.waits) {
			continue
		}
		if here := m.late(i, atPlace(i), leastLossAtPlace); !here.ranks.Empty() && m.isOwnTurn(here) {
			findings = slices.DeleteFunc(findings, func(f api.Finding) bool { return f.Kind == api.Straggler && f.Ranks.Equal(here.ranks) })
			f := api.Finding{Kind: api.Imbalance, Ranks: here.ranks, Nodes: m.nodesOf(here.ranks), Share: here.loss()}
			f.Text = fmt.Sprintf("The other ranks spend %s of their time in %s, waiting for %s.", api.Percent(f.Share), p.site, placed(f))
			f.Advice = "Spread the work that comes before that call more evenly."
			findings = append(findings, f)
		}
	}
	return m.loadBalance(late), findings
}

// isOwnTurn reports whether ranks that are late at a place wait at others. If not, they are
// stragglers, which is for the view of all work to find.
func (m *Meter) isOwnTurn(here lateSet) bool {
	return m.measure(overLaunch, here.ranks).loss() < max(here.loss()/2, leastLoss)
}

// stragglers gives none if the kernel's counts say why those ranks are late: that is a finding already.
func (m *Meter) stragglers(late lateSet, v view, when, where string) []api.Finding {
	total := func(isLate bool) float64 {
		mean := m.meanCosts(func(r *rank) bool { return late.ranks.Has(r.number) == isLate })
		return mean.queued + mean.swapping + mean.files
	}
	if total(true)-total(false) >= max(late.loss()/2, leastDisplaced) {
		return nil
	}
	if whole := m.wholeNodes(late, v); !whole.Empty() {
		f := api.Finding{Kind: api.SlowNode, Ranks: whole, Nodes: m.nodesOf(whole), Share: m.measure(v, whole).loss()}
		f.Text = fmt.Sprintf("All the ranks on %s are slower than the rest, which lose about %s of their time to them%s%s.", api.Listed(f.Nodes), api.Percent(f.Share), when, where)
		f.Advice = "Run it on other nodes. If the same ranks are slow there, they have more work; if not, tell the site's admins."
		return []api.Finding{f}
	}
	f := api.Finding{Kind: api.Straggler, Ranks: late.ranks, Nodes: m.nodesOf(late.ranks), Share: late.loss()}
	f.Text = fmt.Sprintf("The other ranks keep waiting for %s, and lose about %s of their time to %s%s%s.",
		placed(f), api.Percent(f.Share), agree(f.Ranks, "it", "them"), when, where)
	f.Advice = "Give " + agree(f.Ranks, "that rank", "those ranks") + " less of the work."
	return []api.Finding{f}
}

// wholeNodes returns all ranks of the late ones' nodes, if those are few, and each has several that all lag.
func (m *Meter) wholeNodes(late lateSet, v view) rankset.Set {
	var ranks []int32
	slow := 0
	for _, n := range m.nodes {
		if !slices.ContainsFunc(n.ranks, func(r rank) bool { return late.ranks.Has(r.number) }) {
			continue
		}
		lagging := 0
		for i, r := range n.ranks {
			share, _ := v(n, i)
			ranks, lagging = append(ranks, r.number), lagging+bit(share-late.others >= late.loss()/3)
		}
		if slow++; lagging < 2 || 10*lagging < 9*len(n.ranks) {
			return rankset.Set{}
		}
	}
	if 2*slow > len(m.nodes) {
		return rankset.Set{}
	}
	return rankset.Of(ranks...)
}

// mostlyAt names the places at which the others wait more than the late ranks do.
func (m *Meter) mostlyAt(late lateSet) string {
	type loss struct {
		site  site
		share float64
	}
	var losses []loss
	for i, p := range m.places.all {
		if p.call != "" && float64(p.beats) >= leastLossAtPlace/4*float64(m.beats) {
			if share := m.measure(atPlace(i), late.ranks).loss(); share >= late.loss()/5 {
				losses = append(losses, loss{p.site, share})
			}
		}
	}
	slices.SortStableFunc(losses, func(a, b loss) int { return cmp.Compare(b.share, a.share) })
	if len(losses) == 1 && losses[0].share > late.loss()/2 {
		return ", mostly in " + losses[0].site.String()
	}
	var words []string
	for _, l := range losses[:min(len(losses), sitesNamed)] {
		words = append(words, api.Percent(l.share)+" in "+l.site.String())
	}
	return strings.TrimSuffix(": "+strings.Join(words, ", and "), ": ")
}

// loadBalance first takes out of the ranks' differences what sampling alone would give.
func (m *Meter) loadBalance(late lateSet) float64 {
	var count, sum, squares, noise, most float64
	m.each(overLaunch, func(_ *rank, share float64, samples uint32) {
		count, sum, squares, most = count+1, sum+share, squares+share*share, max(most, share)
		noise += share * (1 - share) / float64(samples-1)
	})
	if count < 2 || sum == 0 {
		return 0
	}
	mean := sum / count
	// The margin is three standard errors of the variance, which among many ranks is little.
	spread, chance := (squares-sum*mean)/(count-1), noise/count*(1+3*math.Sqrt(2/(count-1)))
	genuine := 0.0
	if spread > chance {
		genuine = math.Sqrt(1 - noise/count/spread)
	}
	return mean / max(mean+genuine*(most-mean), late.own)
}

func (m *Meter) nodesOf(ranks rankset.Set) (names []string) {
	for _, n := range m.nodes {
		if slices.ContainsFunc(n.ranks, func(r rank) bool { return ranks.Has(r.number) }) {
			names = append(names, n.name)
		}
	}
	return names
}

func bit(so bool) int {
	if so {
		return 1
	}
	return 0
}
