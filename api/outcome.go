package api

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// endsTogether is how long before its job a launch may end, and still have been ended with it.
const endsTogether = 2 * time.Minute

// Interruption is what ended the job from outside: "hit its time limit", "cancelled by ann".
// It is empty if nothing is known to have.
func (j Job) Interruption() string {
	switch {
	case j.EndReason == wire.TimeLimit:
		return "hit its time limit"
	case j.EndReason == wire.MemoryLimit:
		return "ran out of memory"
	case j.EndReason == wire.NodeFailure:
		return "ended by a node failure"
	case j.EndReason == wire.Preempted:
		return "preempted"
	case j.CancelledBy != "":
		return "cancelled by " + j.CancelledBy
	case j.State == wire.Cancelled:
		return "cancelled"
	}
	return ""
}

// EndedWith reports whether the job's interruption is also what ended a launch of it.
func (j Job) EndedWith(launchEnd *time.Time, v Verdict) bool {
	return j.Interruption() != "" && j.EndedAt != nil && launchEnd != nil && j.EndedAt.Sub(*launchEnd) < endsTogether &&
		(v.Ending == CutShort || v.Health.Alarming())
}

// OutcomeWith says how the job ended, given its last launch. For a job that has not, it is its state.
func (j Job) OutcomeWith(launchEnd *time.Time, v Verdict) string {
	switch {
	case j.EndedWith(launchEnd, v):
		return j.LaunchOutcome(launchEnd, v)
	case j.Interruption() == "" && j.ExitCode != nil && *j.ExitCode != 0:
		return fmt.Sprintf("%s (status %d)", j.State, *j.ExitCode)
	}
	return cmp.Or(j.Interruption(), string(j.State))
}

// LaunchOutcome says how one of the job's launches ended, or is empty if it has not.
func (j Job) LaunchOutcome(launchEnd *time.Time, v Verdict) string {
	how, state := "ended", v.WhenEnded
	if v.Health.Alarming() {
		state = fmt.Sprintf("after being %s for %s", v.Health, units.Span(units.Seconds(v.HeldSeconds)))
	}
	switch {
	case v.Health == Crashed:
		return "crashed"
	case launchEnd == nil:
		return ""
	case j.EndedWith(launchEnd, v):
		how = j.Interruption()
	case v.Ending == Finished || v.Ending == Unfinished:
		how = string(v.Ending)
	}
	return strings.TrimSpace(how + " " + state)
}
