package efficiency

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
)

// leastChange is what a rate, a time or a share must change by to differ, and leastGrown a size.
const leastChange, leastGrown = 0.05, 0.2

// Run is what is kept of a launch.
type Run struct {
	Launch  api.Launch
	Nodes   []api.LaunchNode
	Verdict api.Verdict
}

type comparison struct{ rows []api.Difference }

// Compare lists what is known of either run. What differs comes first: the pace, then what
// was set up otherwise, then where the time went.
func Compare(this, other Run) []api.Difference {
	c := &comparison{rows: []api.Difference{}}
	a, b := cmp.Or(this.Verdict.Efficiency, &api.Efficiency{}), cmp.Or(other.Verdict.Efficiency, &api.Efficiency{})
	c.pace(a, b)
	c.runTime(this, other)
	c.text("Ranks", fmt.Sprint(this.Launch.Size), fmt.Sprint(other.Launch.Size))
	c.text("Library", this.values(func(n api.LaunchNode) string { return n.Library }), other.values(func(n api.LaunchNode) string { return n.Library }))
	c.settings(this, other)
	c.text("Command", this.Launch.Command, other.Launch.Command)
	c.nodes(this, other)
	if a.Heartbeats > 0 && b.Heartbeats > 0 {
		c.text("Findings", this.findings(), other.findings())
		c.time(a, b)
	}
	slices.SortStableFunc(c.rows, func(a, b api.Difference) int { return bit(b.Differs) - bit(a.Differs) })
	return c.rows
}

// add leaves out what is known of neither. What is known of one alone does not differ.
func (c *comparison) add(what, this, other string, differs bool, change string) {
	if differs = differs && this != "" && other != ""; !differs {
		change = ""
	}
	if this != "" || other != "" {
		c.rows = append(c.rows, api.Difference{What: what, This: cmp.Or(this, "not known"), Other: cmp.Or(other, "not known"), Differs: differs, Change: change})
	}
}

func (c *comparison) text(what, this, other string) { c.add(what, this, other, this != other, "") }

func (c *comparison) amount(what, this, other string, a, b, least float64, more, less string) {
	change := a/b - 1
	if change < 0 {
		more = less
	}
	c.add(what, this, other, math.Abs(change) >= least, api.Percent(math.Abs(change))+" "+more)
}

func (c *comparison) pace(a, b *api.Efficiency) {
	if a.StepUnit == b.StepUnit || a.StepUnit == "" || b.StepUnit == "" {
		c.amount("Step rate", api.Rate(a.StepsPerSecond), api.Rate(b.StepsPerSecond), a.StepsPerSecond, b.StepsPerSecond, leastChange, "faster", "slower")
	}
}

// runTime is of launches that ran to their end. Starts and ends are known to a second or two.
func (c *comparison) runTime(this, other Run) {
	if this.Verdict.Ending == api.Finished && other.Verdict.Ending == api.Finished && this.Launch.EndedAt != nil && other.Launch.EndedAt != nil {
		a, b := this.Launch.EndedAt.Sub(this.Launch.StartedAt), other.Launch.EndedAt.Sub(other.Launch.StartedAt)
		c.amount("Run time", units.Span(a), units.Span(b), a.Seconds(), max(b.Seconds(), 1), max(leastChange, 3/b.Seconds()), "longer", "shorter")
	}
}

// values lists the different ones that the nodes have.
func (r Run) values(of func(api.LaunchNode) string) string {
	found := map[string]bool{}
	for _, n := range r.Nodes {
		found[of(n)] = true
	}
	delete(found, "")
	return strings.Join(slices.Sorted(maps.Keys(found)), " or ")
}

func (c *comparison) settings(this, other Run) {
	names := map[string]string{}
	for _, n := range slices.Concat(this.Nodes, other.Nodes) {
		maps.Copy(names, n.Settings)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		value := func(n api.LaunchNode) string {
			if value, set := n.Settings[name]; set {
				return cmp.Or(value, "empty")
			}
			return "not set"
		}
		c.text(name, this.values(value), other.values(value))
	}
}

// nodes lists first those that the other run did not have.
func (c *comparison) nodes(this, other Run) {
	describe := func(own, others Run) (text string, apart int) {
		shared := map[string]bool{}
		for _, n := range others.Nodes {
			shared[n.Name] = true
		}
		var names [2][]string
		for _, n := range own.Nodes {
			names[bit(shared[n.Name])] = append(names[bit(shared[n.Name])], n.Name)
		}
		return api.Listed(slices.Concat(names[0], names[1])), len(names[0])
	}
	a, added := describe(this, other)
	b, dropped := describe(other, this)
	c.add("Nodes", a, b, added+dropped > 0, fmt.Sprintf("%d in common", len(this.Nodes)-added))
}

func (r Run) findings() string {
	var kinds []string
	for _, f := range r.Verdict.Costs() {
		kinds = append(kinds, strings.ReplaceAll(string(f.Kind), "_", " "))
	}
	slices.Sort(kinds)
	return cmp.Or(strings.Join(slices.Compact(kinds), ", "), "none")
}

// time takes each second for one sample, whatever the ranks: they may all move in step.
func (c *comparison) time(a, b *api.Efficiency) {
	share := func(what string, x, y float64) {
		pooled := (x*a.Seconds + y*b.Seconds) / (a.Seconds + b.Seconds)
		chance := 2.5 * math.Sqrt(pooled*(1-pooled)*(1/a.Seconds+1/b.Seconds))
		if max(x, y) >= 0.01 {
			c.add(what, api.Percent(x), api.Percent(y), math.Abs(x-y) >= max(chance, leastChange), fmt.Sprintf("%+.0f points", 100*(x-y)))
		}
	}
	places := map[site][2]float64{}
	for i, e := range []*api.Efficiency{a, b} {
		for _, p := range e.Places {
			both := places[site{p.Call, p.Site}]
			both[i] = p.Share
			places[site{p.Call, p.Site}] = both
		}
	}
	change := func(s site) float64 { return math.Abs(places[s][0] - places[s][1]) }
	for _, s := range slices.SortedFunc(maps.Keys(places), func(x, y site) int {
		return cmp.Or(cmp.Compare(change(y), change(x)), cmp.Compare(x.String(), y.String()))
	}) {
		share(s.String(), places[s][0], places[s][1])
	}
	for i, part := range a.Shares() {
		share(part.Label, part.Share, b.Shares()[i].Share)
	}
	if a.LoadBalance > 0 && b.LoadBalance > 0 {
		share("Load balance", a.LoadBalance, b.LoadBalance)
	}
	c.amount("Peak memory of a node", units.Mebibytes(a.PeakMiB), units.Mebibytes(b.PeakMiB), float64(a.PeakMiB), float64(max(b.PeakMiB, 1)), leastGrown, "more", "less")
}
