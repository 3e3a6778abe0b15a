package judge

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/jobs"
)

const (
	// lostAfter is how long after a node the others must still be heard. Those of a job that
	// is killed, or that loses its way to the server, fall silent closer together.
	lostAfter = 20 * time.Second
	// failedAfter takes its place once the scheduler has said that a node failed.
	failedAfter = 5 * time.Second
	// slowAfter is how many seconds of a live launch must have been sampled.
	slowAfter = 120
)

// mark is trouble that a node can have caused.
type mark struct {
	node   string
	reason api.NodeTrouble
}

// newMarks returns those that have just begun to hold, each with its evidence in words.
func (t *tracker) newMarks(s jobs.Launch, launch diagnose.Launch, v api.Verdict, over bool) map[mark]string {
	var holding, fresh map[mark]string
	add := func(reason api.NodeTrouble, nodes []string, detail string) {
		// What most of a job's nodes have in common is not theirs.
		if len(nodes) == 0 || len(nodes) > 1 && 2*len(nodes) > len(launch.Nodes) {
			return
		}
		if holding == nil {
			holding, fresh = map[mark]string{}, map[mark]string{}
		}
		for _, node := range nodes {
			if holding[mark{node, reason}] = detail; t.marks[mark{node, reason}] == "" {
				fresh[mark{node, reason}] = detail
			}
		}
	}
	if over && s.EndReason == wire.NodeFailure {
		add(api.NodeLost, unheardFor(launch, failedAfter, true), "It fell silent before the job's other nodes, and the scheduler says that a node failed.")
	}
	for _, f := range v.Findings {
		switch {
		case f.Kind == api.LostNode && !over:
			add(api.NodeLost, unheardFor(launch, lostAfter, false), "It fell silent while the job's other nodes were heard, and their ranks made no progress.")
		case f.IsCost() && len(launch.Nodes) > 1 && (over || v.Efficiency.Seconds >= slowAfter) && blamesNodes(f, launch):
			add(api.NodeSlow, f.Nodes, f.Text)
		}
	}
	if v.Health.Alarming() && !over {
		add(api.NodeInKernel, inKernel(launch, t.limits.StallAfter), fmt.Sprintf("A rank was stuck in the kernel for %s or more, and the job was held up.", units.Span(t.limits.StallAfter)))
	}
	if over && mayBeHardware(v, launch) {
		add(api.NodeCrash, v.Roles[0].Nodes, fmt.Sprintf("The first to die was %s, of %s.", v.Culprits.Named(3), v.Crash.Signal))
	}
	t.marks = holding
	return fresh
}

// unheardFor lists the nodes that fell silent so long before another was last heard.
func unheardFor(launch diagnose.Launch, long time.Duration, evenFinal bool) (nodes []string) {
	var last time.Time
	for i := range launch.Nodes {
		if n := &launch.Nodes[i]; n.SampledAt.After(last) && (evenFinal || !n.Frame.Final) {
			last = n.SampledAt
		}
	}
	for i := range launch.Nodes {
		if n := &launch.Nodes[i]; !n.Frame.Final && min(last.Sub(n.SampledAt), last.Sub(launch.HeardSince)) >= long+n.Frame.Interval {
			nodes = append(nodes, n.Name)
		}
	}
	return nodes
}

// blamesNodes takes a straggler for its node where that has no other rank. Rank 0 mostly has more to do.
func blamesNodes(f api.Finding, launch diagnose.Launch) bool {
	return f.Kind == api.SlowNode || f.Kind == api.BusyCores || f.Kind == api.Straggler && launch.Size == len(launch.Nodes) && !f.Ranks.Has(0)
}

func inKernel(launch diagnose.Launch, long time.Duration) (nodes []string) {
	for i := range launch.Nodes {
		if slices.ContainsFunc(launch.Nodes[i].Frame.Ranks, func(r wire.Rank) bool { return r.State == wire.ProcInKernel && r.SinceCPU >= long }) {
			nodes = append(nodes, launch.Nodes[i].Name)
		}
	}
	return nodes
}

// mayBeHardware leaves out a fault of rank 0 among several nodes: it runs code that no other
// does, and schedulers put it on the same few.
func mayBeHardware(v api.Verdict, launch diagnose.Launch) bool {
	if v.Crash == nil || v.Crash.Cause != api.BySignal || len(v.Roles) != 1 || len(v.Roles[0].Nodes) != 1 {
		return false
	}
	return v.Crash.Signal == "SIGBUS" || v.Crash.Signal == "SIGILL" || v.Crash.Signal == "SIGSEGV" && (len(launch.Nodes) == 1 || !v.Culprits.Has(0))
}

// queueMarks keeps the latest of each reason in a job.
func queueMarks(batch *pgx.Batch, u *update) {
	for m, detail := range u.marks {
		batch.Queue(`
			INSERT INTO node_marks (job_id, node, reason, launch_id, detail) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (job_id, node, reason) DO UPDATE SET at = now(), launch_id = $4, detail = $5`,
			u.jobID, m.node, m.reason, u.launchID, wire.ValidText(detail))
	}
}
