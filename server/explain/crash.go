package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const moreMemory = "Ask for more memory, or put fewer ranks on a node. If its memory rose with every step, look for a leak."

func (w *writer) crash(e diagnose.Crash) {
	var clauses []string
	for i, ranks := range e.Ways {
		d := w.Death(ranks.First())
		w.addRole(ranks, died(d, ranks), cmp.Or(d.Site, d.LastSite))
		if i < rolesShown {
			clauses = append(clauses, w.placed(ranks)+" "+died(d, ranks)+lastCall(d, ranks))
		}
	}
	d := w.Death(e.Ways[0].First())
	w.v.Crash, w.v.NextStep = postMortem(d), adviceAfter(d)
	w.v.Crash.Victims, w.v.Crash.Unseen, w.v.Crash.OrderKnown = e.Victims, e.Unseen, w.Culprits.Len() == 1 && e.Unseen.Empty()
	w.say("%s.", strings.Join(clauses, "; "))
	if len(e.Ways) > 1 || w.Culprits.Len() > 1 && !e.Victims.Empty() {
		w.say("Which of %s died first cannot be told.", w.named(w.Culprits))
	}
	if !e.Unseen.Empty() {
		w.say("The end of %s was not seen, so %s may have died first.", w.named(e.Unseen), agree(e.Unseen, "it", "one of them"))
	}
	if !e.Absent.Empty() {
		w.say("%s had not come to that call.", w.placed(e.Absent))
		w.v.NextStep = fmt.Sprintf("The call most likely timed out. Look at what %s %s doing instead.", w.named(e.Absent), agree(e.Absent, "was", "were"))
	}
	if p := w.v.Progress; p != nil {
		w.say("The launch had reached %s.", p)
	}
	if !e.Victims.Empty() {
		w.say("%s %s ended as a result.", w.named(e.Victims), agree(e.Victims, "was", "were"))
	}
	if !e.Later.Empty() {
		w.say("%s failed after that.", w.named(e.Later))
	}
}

func (w *writer) starved(e diagnose.Starved) {
	w.v.Crash, w.v.NextStep = &api.PostMortem{Cause: api.ByMemory}, moreMemory
	w.say("The scheduler says that the job ran out of memory. Which rank was killed for it was not seen.")
	if e.MemoryMiB > 0 {
		w.say("%s held the most when last heard: %s.", w.placed(rankset.Of(e.Largest)), units.Mebibytes(e.MemoryMiB))
	}
}

func (w *writer) killedWithStep(e diagnose.Ended) {
	d := w.Death(e.Killed.First())
	w.addRole(e.Killed, died(d, e.Killed), d.LastSite)
	w.say("%s %s%s.", w.placed(e.Killed), died(d, e.Killed), lastCall(d, e.Killed))
	if !e.Unseen.Empty() {
		w.say("The end of %s was not seen.", w.named(e.Unseen))
	}
	w.say("Whether that was a crash cannot be told, as scancel and timeout end a step in the same way.")
	w.v.NextStep = "If nobody meant to end the step, the signal came from a person, a script, or a limit on memory. Check the node's kernel log."
}

func (w *writer) dying(e diagnose.Dying) {
	w.say("%s %s, and the launch seems to be ending.", w.placed(e.Ranks), died(w.Death(e.Ranks.First()), e.Ranks))
}

func postMortem(d diagnose.Death) *api.PostMortem {
	p := &api.PostMortem{
		Cause: d.How, Exception: d.Exception, Site: d.Site, Stack: d.Stack, MemoryMiB: d.MemoryMiB, LimitMiB: d.LimitMiB,
		LastCall: d.LastCall, LastCallSite: d.LastSite, InLastCall: d.Inside,
	}
	if !d.At.IsZero() {
		p.At = new(d.At.UTC().Round(time.Millisecond))
	}
	switch d.How {
	case api.BySignal:
		p.Signal = signalName(d.Number)
	case api.ByAbort:
		p.Code = &d.Code
	case api.ByExit:
		p.Code = new(int32(d.Number))
	}
	return p
}

// died is "died of SIGSEGV (segmentation fault) at main.c:11".
func died(d diagnose.Death, ranks rankset.Set) string {
	was := agree(ranks, "was", "were")
	switch d.How {
	case api.ByMemory:
		text := was + " killed by the out-of-memory killer"
		if d.MemoryMiB > 0 {
			text += ", when last seen with " + units.Mebibytes(d.MemoryMiB)
		}
		return text + pick(d.LimitMiB > 0, ", under a limit of "+units.Mebibytes(d.LimitMiB), "")
	case api.ByException:
		return "ended on the exception " + d.Exception + place(d.Site)
	case api.ByAbort:
		return fmt.Sprintf("called MPI_Abort with code %d%s", d.Code, api.At(d.Site))
	case api.ByMPIError:
		return "hit a fatal MPI error"
	case api.ByExit:
		return fmt.Sprintf("exited with status %d%s%s", d.Number, unfinished(d, d.LinksMPI), place(d.Site))
	case api.BySignal:
		signal := unix.Signal(d.Number)
		if signal == unix.SIGKILL || signal == unix.SIGTERM {
			return pick(d.Left, "had closed a process group, and "+was+" then", was) + " killed by " + signalName(d.Number)
		}
		return fmt.Sprintf("died of %s (%s)%s", signalName(d.Number), signal, place(d.Site))
	}
	return "ended" + pick(d.At.IsZero() || d.Phase == wire.Finalized, unfinished(d, false), " by a signal that the kernel did not tell")
}

// place is at, for code that need not be at a call.
func place(site wire.Site) string { return strings.Replace(api.At(site), " from ", " in ", 1) }

func unfinished(d diagnose.Death, linksMPI bool) string {
	switch phase := d.Phase; {
	case d.Torch:
		return ""
	case phase == wire.BeforeInit && linksMPI:
		return " before MPI_Init"
	case phase == wire.Initializing || phase == wire.Active:
		return " without MPI_Finalize"
	}
	return ""
}

func lastCall(d diagnose.Death, ranks rankset.Set) string {
	switch {
	case d.LastCall == "" || d.How == api.ByAbort:
		return ""
	case d.Inside && d.How == api.ByMPIError:
		return " in " + d.LastCall + api.At(d.LastSite)
	case d.Inside:
		return ", inside " + d.LastCall + pick(d.LastSite == d.Site, "", api.At(d.LastSite))
	case ranks.Len() > 1 || d.Site.Line > 0:
		return ""
	}
	return ", after " + d.LastCall + api.At(d.LastSite)
}

func signalName(number uint8) string {
	return cmp.Or(unix.SignalName(unix.Signal(number)), fmt.Sprint("signal ", number))
}

func adviceAfter(d diagnose.Death) string {
	const readOutput = "Read its last output for the reason."
	if d.Torch && d.Inside && (d.How == api.ByException || d.How == api.BySignal && unix.Signal(d.Number) == unix.SIGABRT) {
		return "A call fails when it times out, when its peer has gone, or when the ranks' tensors differ in size or dtype. The job's output says which."
	}
	if signal := unix.Signal(d.Number); d.Left && d.How == api.BySignal && (signal == unix.SIGTERM || signal == unix.SIGKILL) {
		return "It seems to have been leaving while the others still needed it. " + unevenBatches
	}
	if d.Torch && d.How == api.BySignal && unix.Signal(d.Number) == unix.SIGABRT {
		return readOutput + " If it had finished, call destroy_process_group first: a thread of Gloo's can abort Python as that exits."
	}
	switch d.How {
	case api.ByMemory:
		return moreMemory
	case api.ByException:
		if d.Torch {
			return "The exception's message is in the job's output, and its stack shows how it got there."
		}
		return "Its last output has the exception's message, and its stack shows how it got there."
	case api.ByAbort:
		return "The program gave up by itself. " + readOutput
	case api.ByMPIError:
		return "The MPI library's message is in its last output, or in the job's. Check that call's arguments against those of its peers."
	case api.ByExit:
		if d.Torch && d.Number == 0 {
			return "It finished while the others still needed it. " + unevenBatches
		}
		return pick(d.Number == 0, "Look for a path that leaves the program without calling MPI_Finalize.", readOutput)
	case api.ByUnknown:
		return "Read the launcher's message in the job's output, which names the signal."
	}
	switch unix.Signal(d.Number) {
	case unix.SIGSEGV, unix.SIGBUS:
		if d.Torch {
			return "Run it with `python -X faulthandler` to get the Python line. For SIGBUS, check that /dev/shm has room."
		}
		if d.Inside {
			return "Check the buffers and counts that are passed to that call, and that /dev/shm has room."
		}
		return "Look for a bad pointer, an index out of bounds, or a stack that is too small (`ulimit -s`). " +
			pick(d.Site.Line > 0, "A build with `-fsanitize=address` shows where it begins.", "Build with `-g -fsanitize=address` to get the line.")
	case unix.SIGFPE:
		return "Look for a division by zero, or an overflow or NaN that is trapped."
	case unix.SIGILL:
		return "The program may have been built for a newer processor than this node's."
	case unix.SIGABRT:
		return "An assertion or the allocator's own check failed. " + readOutput
	case unix.SIGXCPU, unix.SIGXFSZ:
		return "It passed a limit on CPU time or on the size of a file; see `ulimit -a` in the job."
	}
	return "The signal came from outside the launcher: a person, a script, or a limit on memory. Check the node's kernel log."
}
