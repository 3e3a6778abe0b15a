package explain

import (
	"fmt"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func (w *writer) ended(e diagnose.Ended) {
	w.v.Ending = api.Finished
	switch {
	case !e.Stopped.Empty() || !e.Unseen.Empty():
		w.cutShort(e)
	case len(e.Failed) > 0:
		w.v.Ending = api.Unfinished
		role := e.Failed[0]
		doing, _ := w.doing(role)
		w.addRole(role.Ranks, doing, role.Site)
		w.say("Every rank has ended; %s %s.", w.placed(role.Ranks), doing)
	case len(w.States) > 1:
		w.say("%s have finished.", everyRank(len(w.States)))
	default:
		w.say("The rank has finished.")
	}
}

func (w *writer) cutShort(e diagnose.Ended) {
	w.v.Ending = api.CutShort
	switch p := w.v.Progress; {
	case e.Advancing && p != nil:
		w.v.WhenEnded = "while still advancing, at " + p.String()
	case e.Advancing:
		w.v.WhenEnded = "while still advancing"
	case w.Progress == nil && p != nil: // only an earlier verdict has its step, and not how long ago that was
		w.v.WhenEnded = "after " + p.String()
	case p != nil:
		w.v.WhenEnded = "while its steps had paused, at " + p.String()
	case e.Idle:
		w.v.WhenEnded = "while idle"
	}
	switch {
	case !e.Killed.Empty():
		w.killedWithStep(e)
	case e.Unjudged:
		w.say("The launch is over. It was not judged toward its end, so whether it was held up is not known.")
	case w.Health == api.Unknown:
		w.say("How %s ended was not seen, and the job failed.", w.named(e.Unseen))
		w.v.NextStep = "Read the launcher's and the scheduler's messages at the end of the job's output."
	case e.Stopped.Empty():
		w.say("The launch is over. Not every rank was seen to end; none was held up when last heard.")
	default:
		w.say("The launch was ended from outside, and no rank was held up.")
	}
}

func (w *writer) suspended(e diagnose.Suspended) {
	w.v.Paused = true
	switch {
	case e.AllStopped:
		w.say("Every rank is stopped, as in a suspended job. Its clocks are paused.")
	case e.FirstNodeStopped != nil:
		w.say("Every rank on the first node, %s, is stopped, as in a suspended job. Its clocks are paused.", e.FirstNodeStopped.Name)
	default:
		w.say("The job is suspended, and its clocks are paused.")
	}
}

func (w *writer) stuckLauncher(e diagnose.StuckLauncher) {
	w.say("Every rank ended %s ago, but %s has not.", units.Span(w.Held), e.Launcher.Name)
	if e.Holder == nil {
		w.say("It is pid %d on %s, and is %s.", e.Launcher.PID, e.Node.Name, relativeDoing(e.Launcher))
		w.v.NextStep = "The ranks' work is done, so end the launcher. Look for a process that a rank left behind, or a reader of its output that has stopped."
		return
	}
	w.accuse(w.Culprits, fmt.Sprintf("left a process behind that holds %s output open: %s (pid %d), which is %s",
		agree(w.Culprits, "its", "their"), e.Holder.Name, e.Holder.PID, relativeDoing(e.Holder)))
	w.v.NextStep = "End that process, and the job goes on. To start one that outlives its rank, redirect its stdin, stdout and stderr."
}

// joined tells a verdict on several launches as that of one of them.
func (w *writer) joined(e diagnose.Joined) {
	whole := Diagnosis(e.Whole)
	if w.v.Summary = whole.Summary; whole.Health.Alarming() && !w.Health.Alarming() {
		w.v.Summary = "It is judged with another launch of this job, which has the verdict: " + whole.Summary
		return
	}
	w.v.NextStep = whole.NextStep
	for _, role := range whole.Roles {
		if role.Ranks = e.Part.Own(role.Ranks); !role.Ranks.Empty() {
			w.v.Roles = append(w.v.Roles, role)
		}
	}
	for _, f := range whole.Findings {
		if f.Ranks = e.Part.Own(f.Ranks); f.Kind == api.IdleRanks && !f.Ranks.Empty() {
			w.v.Findings = append(w.v.Findings, f)
		}
	}
}

func (w *writer) healthy(e diagnose.Healthy) {
	idle := w.Findings.Idling
	if idle.Awaited.Empty() && !idle.Ranks.Empty() {
		w.v.Idle = true
		w.say("Idle: %s.", w.aside().roles(idle.Roles, idle.Ranks))
		return
	}
	rest := pick(e.LongWaits, ". Some have waited long, but for ranks that are making progress", ", and none is held up")
	if !idle.Ranks.Empty() {
		rest = ". Some are idle, and wait for others that may be at work"
	}
	switch size := len(w.States); {
	case e.SomeUnheard:
		w.say("We hear %d of %d ranks%s.", e.Running, size, rest)
	case size == 1:
		w.say("The rank is running%s.", rest)
	case e.Running == size:
		w.say("%s are running%s.", everyRank(size), rest)
	default:
		w.say("%d of %d ranks are running%s.", e.Running, size, rest)
	}
}
