// Package suspects ranks nodes by how much more trouble they have had than their jobs explain. It is pure.
//
// One user's jobs of one day are one trial, since an array or a bad afternoon repeats one cause.
// A node is expected to be lost as often as its cluster's others, and to have the other troubles
// as often as its users have them anywhere. So neither a busy node nor a user's bug stands out.
package suspects

import (
	"cmp"
	"math"
	"slices"

	"github.com/rankwatch/rankwatch/api"
)

// The chances below which confidence is high, and medium.
const high, medium = 0.01, 0.1

// Node names a host.
type Node struct{ Cluster, Name string }

// Mark is an event on a node, in a job that started on some day.
type Mark struct {
	Node
	api.NodeEvent
	Day int
}

// Use is the jobs that a user ran on a node, and on how many days they started. The rest is for
// comparison: all jobs of that user and of the cluster, each once for each of its nodes, and the cluster's nodes.
type Use struct {
	Node
	User                              string
	Jobs, Days                        int
	OfUser, OfCluster, NodesInCluster int
}

// source is whose rate of a trouble is expected: a user's, or with none the cluster's.
type source struct {
	cluster, user string
	trouble       api.NodeTrouble
}

func sourceOf(cluster, user string, trouble api.NodeTrouble) source {
	if trouble == api.NodeLost {
		user = ""
	}
	return source{cluster, user, trouble}
}

// Rank returns the nodes that have had trouble, the most suspect first. The marks must have the newest first.
func Rank(marks []Mark, uses []Use) []api.NodeRecord {
	marksOn, usesOf, marksOf := map[Node][]Mark{}, map[Node][]Use{}, map[source]int{}
	for _, m := range marks {
		marksOn[m.Node] = append(marksOn[m.Node], m)
		marksOf[sourceOf(m.Cluster, m.User, m.Trouble)]++
	}
	for _, u := range uses {
		usesOf[u.Node] = append(usesOf[u.Node], u)
	}
	records, chances := []api.NodeRecord{}, map[Node]float64{}
	for node, own := range marksOn {
		if own = counted(own); len(own) == 0 {
			continue
		}
		record, nodes := describe(node, own), 1
		for _, u := range usesOf[node] {
			record.JobsRun, nodes = record.JobsRun+u.Jobs, u.NodesInCluster
		}
		chances[node] = leastChance(own, usesOf[node], marksOf)
		record.JobsRun, record.Chance = max(record.JobsRun, record.Jobs), min(chances[node]*float64(nodes*(len(api.NodeTroubles())+1)), 1)
		switch {
		case record.Chance < high:
			record.Confidence = api.High
		case record.Chance < medium:
			record.Confidence = api.Medium
		}
		records = append(records, record)
	}
	slices.SortFunc(records, func(a, b api.NodeRecord) int {
		return cmp.Or(cmp.Compare(chances[Node{a.Cluster, a.Name}], chances[Node{b.Cluster, b.Name}]),
			b.Users-a.Users, b.Jobs-a.Jobs, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Cluster, b.Cluster))
	})
	return records
}

func distinct[K comparable](marks []Mark, key func(Mark) K, troubles ...api.NodeTrouble) int {
	seen := map[K]bool{}
	for _, m := range marks {
		if slices.Contains(troubles, m.Trouble) {
			seen[key(m)] = true
		}
	}
	return len(seen)
}

func user(m Mark) string { return m.User }

// counted leaves out crashes that only one user has had there.
func counted(marks []Mark) []Mark {
	if distinct(marks, user, api.NodeCrash) > 1 {
		return marks
	}
	return slices.DeleteFunc(marks, func(m Mark) bool { return m.Trouble == api.NodeCrash })
}

func describe(node Node, marks []Mark) api.NodeRecord {
	jobs := func(troubles ...api.NodeTrouble) int {
		return distinct(marks, func(m Mark) int64 { return m.JobID }, troubles...)
	}
	record := api.NodeRecord{SuspectNode: api.SuspectNode{
		Cluster: node.Cluster, Name: node.Name, Jobs: jobs(api.NodeTroubles()...), Users: distinct(marks, user, api.NodeTroubles()...),
		Lost: jobs(api.NodeLost), InKernel: jobs(api.NodeInKernel), Straggler: jobs(api.NodeSlow), Crash: jobs(api.NodeCrash),
		Culprit: jobs(api.NodeInKernel, api.NodeCrash), Confidence: api.Low,
		LastAt: marks[0].At, LastJobID: marks[0].JobID, LastLaunchID: marks[0].LaunchID,
	}}
	for _, m := range marks {
		record.Events = append(record.Events, m.NodeEvent)
	}
	return record
}

// leastChance is that of the node's having so much of one trouble, or of all together.
func leastChance(marks []Mark, uses []Use, marksOf map[source]int) float64 {
	if len(uses) == 0 {
		return 1
	}
	type trial struct {
		user string
		day  int
	}
	least, allSeen, allExpected := 1.0, 0, 0.0
	for _, trouble := range api.NodeTroubles() {
		seen, expected := distinct(marks, func(m Mark) trial { return trial{m.User, m.Day} }, trouble), 0.0
		for _, u := range uses {
			from, among := sourceOf(u.Cluster, u.User, trouble), u.OfUser
			if trouble == api.NodeLost {
				among = u.OfCluster
			}
			rate := min(float64(marksOf[from])/float64(among), 1)
			expected += float64(u.Days) * (1 - math.Pow(1-rate, float64(u.Jobs)/float64(u.Days)))
		}
		least, allSeen, allExpected = min(least, atLeast(seen, expected)), allSeen+seen, allExpected+expected
	}
	return min(least, atLeast(allSeen, allExpected))
}

// atLeast is the tail of Poisson's distribution. It is 1 for no more than is expected.
func atLeast(seen int, expected float64) (chance float64) {
	if float64(seen) <= expected || expected == 0 {
		return 1
	}
	logFactorial, _ := math.Lgamma(float64(seen + 1))
	term := math.Exp(float64(seen)*math.Log(expected) - expected - logFactorial)
	for k := seen + 1; term > chance/1e6; k++ {
		chance, term = chance+term, term*expected/float64(k)
	}
	return chance
}
