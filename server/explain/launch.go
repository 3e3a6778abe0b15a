package explain

import (
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func (w *writer) ended(e diagnose.Ended) {
	switch {
	case len(e.Failed) > 0:
		doing, _ := w.doing(e.Failed[0])
		w.say("Every rank has ended; %s %s.", w.placed(e.Failed[0].Ranks), doing)
	case len(w.States) > 1:
		w.say("%s have finished.", everyRank(len(w.States)))
	default:
		w.say("The rank has finished.")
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

func (w *writer) healthy(e diagnose.Healthy) {
	rest := pick(e.LongWaits, ". Some have waited long, but for ranks that are making progress", ", and none is held up")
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
