package diagnose

import (
	"fmt"
	"path"
	"strings"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// How much a sentence lists before it only counts.
const (
	rangesShown = 4
	nodesShown  = 3
)

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func several(ranks rankset.Set) bool { return ranks.Len() > 1 }

func capital(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// named is "rank 2" or "ranks 0-1,3".
func named(ranks rankset.Set) string { return ranks.Named(rangesShown) }

// everyRank is "all 4 ranks".
func everyRank(size int) string {
	return pick(size == 2, "both ranks", fmt.Sprintf("all %d ranks", size))
}

// placed is "rank 2 (n3)".
func (s *scene) placed(ranks rankset.Set) string {
	nodes := s.nodesOf(ranks)
	if len(nodes) == 0 {
		return named(ranks)
	}
	return fmt.Sprintf("%s (%s)", named(ranks), listed(nodes))
}

func listed(nodes []string) string {
	if len(nodes) > nodesShown {
		return fmt.Sprintf("%s and %d more nodes", strings.Join(nodes[:nodesShown-1], ", "), len(nodes)-nodesShown+1)
	}
	return strings.Join(nodes, ", ")
}

func (s *scene) nodesOf(ranks rankset.Set) []string {
	names := []string{}
	seen := map[*Node]bool{nil: true}
	var previous *Node
	for i := range ranks.All() {
		if node := s.ranks[i].node; node != previous && !seen[node] {
			seen[node], previous = true, node
			names = append(names, node.Name)
		}
	}
	return names
}

// at is " at solver.f90:88", or as much of it as is known.
func at(site wire.Site) string {
	switch {
	case site.File != "" && site.Line > 0:
		return fmt.Sprintf(" at %s:%d", path.Base(site.File), site.Line)
	case site.Function != "":
		return " from " + site.Function
	}
	return ""
}

// ordered reports whether an activity's position is that of its own call.
func ordered(a *wire.Activity) bool {
	return a.Call != "" && a.Position > 0 && (a.Kind == wire.Collective || a.Kind == wire.Neighbour)
}

// callText is "MPI_Allreduce #1207 on MPI_COMM_WORLD at solver.f90:88".
func (r *rank) callText() string {
	a := r.activity
	text := a.Call
	if ordered(a) {
		text += fmt.Sprintf(" #%d on %s", a.Position, r.commName(a.Comm))
	} else if ops := r.ops(); len(ops) == 1 && ops[0].Kind == wire.Collective && ops[0].Position > 0 {
		text += fmt.Sprintf(" on its %s #%d on %s", ops[0].Call, ops[0].Position, r.commName(ops[0].Comm))
	}
	return text + at(a.Site)
}

// tagText is " with tag 5 on team", for a message.
func (r *rank) tagText(op *wire.Op) string {
	text := ""
	if op.Tag >= 0 {
		text = fmt.Sprintf(" with tag %d", op.Tag)
	}
	if op.Comm != wire.World && op.Comm != 0 {
		text += " on " + r.commName(op.Comm)
	}
	return text
}

// asleep says how a rank that uses no CPU is blocked: "blocked in read on stdin".
func asleep(r *rank) string {
	t := r.thread
	if t == nil {
		t = &wire.Thread{State: r.state}
	}
	call := t.Syscall
	if call != "" && t.Target != "" {
		call += " on " + pick(t.Target == "pipe" || t.Target == "socket", "a ", "") + t.Target
	}
	switch {
	case t.State == wire.ProcInKernel:
		details := strings.Trim(call+", "+t.Wchan, ", ")
		return "stuck in the kernel" + pick(details == "", "", " ("+details+")")
	case t.Syscall == "" || strings.Contains(t.Syscall, "sleep"):
		return "asleep"
	case t.Syscall == "futex":
		return "blocked on a lock or another thread (futex)"
	case t.Syscall == "pause":
		return "asleep in pause"
	}
	return "blocked in " + call
}

// predicate is what ranks are doing, in the singular and the plural.
type predicate struct {
	one, many string
	// next is what to do about it.
	next string
}

func is(text, next string) predicate  { return predicate{"is " + text, "are " + text, next} }
func did(text, next string) predicate { return predicate{text, text, next} }

func (p predicate) of(ranks rankset.Set) string { return pick(several(ranks), p.many, p.one) }

// doing says what a rank that others wait for is doing instead.
func (s *scene) doing(r *rank) predicate {
	switch {
	case r.hearing == never:
		return did("never reported", "Check that the launcher started every rank, and that each node can reach this server.")
	case r.hearing != fresh:
		return is("on a node that we cannot hear", "Check whether the node is up and on the network.")
	case r.state.Gone():
		return did(exitText(r), "Read its last output for the reason, then cancel the job.")
	case r.state == wire.ProcStopped:
		return is("stopped by a signal or a debugger"+pick(r.inCall(), " inside "+r.activity.Call, ""),
			"Find out what stopped it. `kill -CONT` on its node lets the job go on.")
	case r.phase == wire.Unseen:
		return is("hidden from the probe", "Start the program with `rankwatch exec` after the launcher to see its MPI calls.")
	case r.left && r.opsCut:
		return is("inside MPI_Finalize"+at(r.activity.Site)+", where its clean-up callbacks run", "Run `rankwatch stacks` to see what they wait for.")
	case r.left:
		return did("went on to MPI_Finalize"+pick(r.inCall(), at(r.activity.Site), ""),
			"Look for an early exit, an uncaught error or a rank-dependent branch that skips the call. The job cannot go on.")
	case r.inCall():
		return is("inside "+r.callText(), "That call needs no other rank. Run `rankwatch stacks` to see where inside it the rank is.")
	}
	return s.doingOutside(r)
}

func (s *scene) doingOutside(r *rank) predicate {
	where := pick(r.phase == wire.BeforeInit, " before MPI_Init", " outside MPI")
	since := ""
	if site := at(r.activity.Site); site != "" {
		since = ", after the MPI call" + site
	}
	t := r.thread
	switch {
	case (r.state == wire.ProcInKernel || t != nil && t.State == wire.ProcInKernel) && r.sinceCPU() >= sitAfter:
		return is(asleep(r)+since, "Check the node's file systems and its kernel log.")
	case r.sinceCPU() < s.StallAfter/2 && (t == nil || t.Syscall == "" || r.CPU >= 10):
		return is("computing"+where+since, "Run `rankwatch stacks` to see where. If this phase is meant to be long, raise --stall-after on `run`.")
	case t != nil && t.Target == "stdin":
		return is(asleep(r)+since, "Give the job its input, or redirect its standard input from a file.")
	case t != nil && t.Target != "":
		return is(asleep(r)+since, "Check what should answer it there; `rankwatch stacks` shows the line that asks.")
	}
	return is(asleep(r)+where+since, "Run `rankwatch stacks` to see what it waits for.")
}

func exitText(r *rank) string {
	unfinished := ""
	switch r.phase {
	case wire.BeforeInit:
		unfinished = " before MPI_Init"
	case wire.Initializing, wire.Active:
		unfinished = " without MPI_Finalize"
	}
	switch r.state {
	case wire.ProcExited:
		return fmt.Sprintf("exited with status %d%s", r.Exit, unfinished)
	case wire.ProcKilled:
		return fmt.Sprintf("died of signal %d", r.Exit)
	}
	return "ended" + unfinished
}
