package vitals

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/proc"
)

// overbooked is by how much threads must outnumber their cores for that to be why they wait.
const overbooked = 1.1

// load is what one thread asks of the cores, as shares of its time.
type load struct {
	wants, queued float64
	cores         unix.CPUSet
}

func loadOf(used proc.Sched, elapsed time.Duration) load {
	return load{wants: float64(used.Ran+used.Queued) / float64(elapsed), queued: float64(used.Queued) / float64(elapsed)}
}

// crowd is more busy threads than the cores that they may use.
type crowd struct{ threads, cores int }

// CostsDue reports whether CountCosts would read this process, which must just have been sampled.
func (t *Tracker) CostsDue(now time.Duration) bool {
	return t.process != nil && t.lastAt == now && now-t.firstAt >= time.Second/2 && t.costs.due(now)
}

// CountCosts brings the costs in the trackers' next samples up to date. It takes all of
// a job's ranks on this node, since those of two launches may be bound to the same cores.
func CountCosts(trackers []*Tracker, now time.Duration) {
	var all []load
	counted := map[*costs]time.Duration{}
	for _, t := range trackers {
		c := &t.costs
		if t.process == nil {
			continue
		}
		if t.CostsDue(now) {
			counted[c] = now - c.countedAt
			c.count(t.pid, t.last, now)
		}
		all = append(all, c.loads...)
	}
	var crowds map[unix.CPUSet]crowd
	for c, elapsed := range counted {
		lost, worst := lostInQueue(c.loads)
		if lost < leastShare {
			continue
		}
		if crowds == nil {
			crowds = findCrowds(all)
		}
		if crowd, found := crowdAround(crowds, worst.cores); found {
			c.crowded, c.crowd = c.crowded+time.Duration(lost*float64(elapsed)), crowd
		} else {
			c.displaced += time.Duration(lost * float64(elapsed))
		}
	}
}

// lostInQueue is the share of its time for which a process's threads waited for a core, and the one that waited most.
func lostInQueue(loads []load) (lost float64, worst load) {
	var wants, queued float64
	for _, l := range loads {
		if wants, queued = wants+l.wants, queued+l.queued; l.queued > worst.queued {
			worst = l
		}
	}
	return queued / max(wants, 1), worst
}

// findCrowds counts threads in units of the busiest, so that it does not matter for how long all of them rest.
func findCrowds(loads []load) map[unix.CPUSet]crowd {
	type demand struct{ sum, most float64 }
	demands := map[unix.CPUSet]demand{}
	for _, l := range loads {
		if d := demands[l.cores]; l.cores.Count() > 0 {
			demands[l.cores] = demand{d.sum + l.wants, max(d.most, l.wants)}
		}
	}
	crowds := map[unix.CPUSet]crowd{}
	for cores := range demands {
		var all demand
		for part, d := range demands {
			if isWithin(part, cores) {
				all = demand{all.sum + d.sum, max(all.most, d.most)}
			}
		}
		if threads, count := all.sum/all.most, cores.Count(); threads > overbooked*float64(count) {
			crowds[cores] = crowd{max(int(math.Round(threads)), count+1), count}
		}
	}
	return crowds
}

// crowdAround returns the smallest crowd that has all of some cores.
func crowdAround(crowds map[unix.CPUSet]crowd, cores unix.CPUSet) (least crowd, found bool) {
	for set, crowd := range crowds {
		if isWithin(cores, set) && (!found || crowd.cores < least.cores) {
			least, found = crowd, true
		}
	}
	return least, found
}

func isWithin(part, whole unix.CPUSet) bool {
	for i := range part {
		if part[i]&^whole[i] != 0 {
			return false
		}
	}
	return true
}
