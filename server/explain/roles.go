package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const rolesShown = 2

const meantToBeLong = "Run `rankwatch stacks` to see where. If this phase is meant to be long, raise --busy-after on `run`."

func (w *writer) silence(e diagnose.Silence) {
	w.say("%s, with no progress, output or file I/O for %s.", w.roles(e.Roles, e.Ranks), units.Span(w.Held))
	if e.OthersBusy {
		w.say("The other ranks are busy, but without %s detail we cannot see whether they advance.", w.Runtime.Words().Name)
	}
	if w.Culprits.Empty() {
		w.v.Roles = nil
	}
}

func (w *writer) absence(e diagnose.Absence) {
	waiter, message := e.Waiters.First(), ""
	for _, op := range e.Messages {
		if tag := w.tag(waiter, op); tag != "" {
			message = ", to " + pick(op.Kind == wire.Send, "send", "receive") + " a message" + tag
			break
		}
	}
	w.say("%s; %s %s %s %s for %s in %s%s.", w.roles(e.Roles, e.Absent), w.named(e.Waiters), has(e.Waiters),
		pick(w.Rank(waiter).Polling, "polled", "waited"), units.Span(e.Waited), agree(e.Absent, "it", "them"), w.call(waiter), message)
	w.omission(e.Omission)
	w.sayWhoIsBehind()
	if e.Omission.Kind == diagnose.NeverStarted {
		w.v.NextStep = startIt
	}
}

// roles adds the roles and the first one's next step, and returns
// "rank 2 (n3) is stopped, and rank 5 (n4) is computing".
func (w *writer) roles(roles []diagnose.Role, culprits rankset.Set) string {
	var clauses []string
	for i, role := range roles {
		doing, next := w.doing(role)
		if r := w.Rank(role.Ranks.First()); r.Exception != "" {
			doing = "raised " + r.Exception + api.At(r.RaisedAt) + ", which nothing caught, and " + doing
			next = "Its last output has the exception's message. The job cannot go on, so cancel it." +
				pick(w.isTorch(), "", " Start the program with `python -m mpi4py`, and an exception ends all ranks.")
		}
		w.addRole(role.Ranks, doing, role.Site)
		w.v.NextStep = cmp.Or(w.v.NextStep, next)
		if i < rolesShown {
			clauses, culprits = append(clauses, w.placed(role.Ranks)+" "+doing), culprits.Minus(role.Ranks)
		}
	}
	if !culprits.Empty() {
		clauses = append(clauses, w.named(culprits)+agree(culprits, " holds", " hold")+" the job up too")
	}
	return strings.Join(clauses, ", and ")
}

// doing says what culprits are doing, and what to do about it.
func (w *writer) doing(role diagnose.Role) (doing, next string) {
	r, be := w.Rank(role.Ranks.First()), is(role.Ranks)+" "
	words := w.Runtime.Words()
	where := pick(r.Phase == wire.BeforeInit, " before "+words.Init, " outside "+words.Name)
	site := api.At(r.Site)
	since := pick(site == "", "", ", after the MPI call"+site)
	switch {
	case r.Here && r.Phase == wire.BeforeInit && !w.Serial:
		where, since = site, ","+where
	case r.Here:
		where, since = "", site+pick(r.Phase == wire.Finalized, ", after MPI_Finalize", "")
	case w.isTorch() && r.Phase == wire.Finalized:
		where, since = "", " on its way out"
	case r.Phase == wire.Finalized && role.Doing >= diagnose.InKernel:
		where, since = "", " after MPI_Finalize"+site
		defer func() {
			next = "Its part in MPI is over. Look at what it does on its way out, such as closing files or waiting for a thread; `rankwatch stacks` shows where."
		}()
	case w.Serial && r.Phase != wire.Active:
		where = ""
	}
	switch role.Doing {
	case diagnose.NeverReported:
		if w.isTorch() {
			return "never reported", "A rank that no launcher numbers reports once it calls init_process_group. Check that each was started and gets there, " +
				"that world_size is right, and that each node can reach this server."
		}
		return "never reported", "Check that the launcher started every rank, and that each node can reach this server."
	case diagnose.NotHeard:
		return be + "on a node that we cannot hear", "Check whether the node is up and on the network."
	case diagnose.Gone:
		if w.isTorch() && r.Phase == wire.Finalized && !w.Serial {
			return "exited with status 0", "It finished while the others still needed it. " + unevenBatches
		}
		return died(w.Death(role.Ranks.First()), role.Ranks), "Read its last output for the reason, then cancel the job."
	case diagnose.Stopped:
		return be + "stopped by a signal or a debugger" + pick(r.Call != "", " inside "+r.Call, ""),
			"Find out what stopped it. `kill -CONT` on its node lets the job go on."
	case diagnose.Unprobed:
		if w.isTorch() {
			return be + "hidden from the probe" + since, "Run `rankwatch stacks` to see its Python lines."
		}
		return be + "hidden from the probe", "Start the program with `rankwatch exec` after the launcher to see its MPI calls."
	case diagnose.InFinalizeCallbacks:
		return be + "inside MPI_Finalize" + site + ", where its clean-up callbacks run", "Run `rankwatch stacks` to see what they wait for."
	case diagnose.InFinalize:
		return pick(w.isTorch() && r.Call == "", is(role.Ranks)+" exiting", "went on to MPI_Finalize") + pick(r.Call != "", site, ""),
			"Look for an early exit, an uncaught error or a rank-dependent branch that skips the call. The job cannot go on."
	case diagnose.InLocalCall:
		return be + "inside " + w.call(role.Ranks.First()), "That call needs no other rank. Run `rankwatch stacks` to see where inside it the rank is."
	case diagnose.InSignalHandler:
		return "got " + signalName(r.Thread.Signal) + ", and " + be + "stuck in the signal's handler" + pick(r.Call == "", since, " inside "+r.Call+site),
			"Cancel the job. `rankwatch stacks` shows where the signal came, below the handler. A handler must not allocate memory or take a lock."
	case diagnose.ComputingBetweenPolls:
		return be + "computing between polls of " + r.Call + site, meantToBeLong
	case diagnose.AwaitsChild:
		if r.Here {
			return be + "waiting" + site + " for " + child(r.Child), childAdvice(r.Child)
		}
		return be + "waiting for " + child(r.Child) + pick(since == "", "", pick(r.Phase == wire.Finalized, ",", "")+since), childAdvice(r.Child)
	case diagnose.InKernel:
		return be + asleep(r) + since, "Check the node's file systems and its kernel log."
	case diagnose.Computing:
		return be + "computing" + where + since, meantToBeLong
	case diagnose.BlockedOnStdin:
		return be + asleep(r) + since, "Give the job its input, or redirect its standard input from a file."
	case diagnose.BlockedOnFile:
		return be + asleep(r) + since, "Check what should answer it there; `rankwatch stacks` shows the line that asks."
	}
	return be + asleep(r) + where + since, "Run `rankwatch stacks` to see what it waits for."
}

// child is "its DataLoader worker (pid 77), which is computing at data.py:9".
func child(p *wire.Relative) string {
	name := pick(p.Role == "", p.Name, fmt.Sprintf("its %s (pid %d)", p.Role, p.PID))
	return name + pick(p.Name == "sleep", "", ", which is "+relativeDoing(p)+api.At(p.Site))
}

func childAdvice(p *wire.Relative) string {
	if strings.HasPrefix(p.Role, "DataLoader") {
		return pick(p.State == wire.ProcRunning, slowLoader, pick(p.Syscall == "futex", stuckLoader, idleLoader))
	}
	return "`rankwatch stacks` shows where that process is. If it is meant to take long, raise --busy-after on `run`."
}

// asleep says how a rank that uses no CPU is blocked: "blocked in read on stdin".
func asleep(r diagnose.Rank) string {
	t := cmp.Or(r.Thread, &wire.Thread{State: r.State})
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

func relativeDoing(p *wire.Relative) string {
	switch p.State {
	case wire.ProcRunning:
		return "computing"
	case wire.ProcStopped:
		return "stopped"
	}
	return asleep(diagnose.Rank{Thread: &wire.Thread{State: p.State, Syscall: p.Syscall, Target: p.Target}})
}
