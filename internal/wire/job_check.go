package wire

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Bounds on what identifies a job, all far above real use.
const (
	maxAttempt  = 1 << 20
	maxJobNodes = 1 << 18
	maxJobAge   = 10 * 365 * 24 * time.Hour
)

// JobStates lists the states of a job, in the order of its life.
func JobStates() []JobState {
	return []JobState{Pending, Running, Suspended, Completed, Failed, Cancelled, Ended}
}

// Known reports whether s is one of the states.
func (s JobState) Known() bool { return slices.Contains(JobStates(), s) }

// Check says what is wrong with a claim, if anything, given the schedulers' names.
func (j Job) Check(schedulers []string) error {
	id := checkName("scheduler_id", j.SchedulerID)
	if j.Scheduler == NoScheduler {
		id = checkName("key", j.Key)
		if j.SchedulerID != "" {
			id = errors.New("scheduler_id is set, but scheduler is none")
		}
	}
	var cluster error
	if j.Cluster != "" {
		cluster = checkName("cluster", j.Cluster)
	}
	return cmp.Or(j.Scheduler.check(append([]string{string(NoScheduler)}, schedulers...)), id, cluster,
		checkName("user", j.User),
		checkRange("attempt", j.Attempt, maxAttempt),
		checkRange("age", j.Age, maxJobAge),
		checkRange("stall_after", j.StallAfter, maxJobAge),
		checkRange("hung_after", j.HungAfter, maxJobAge),
		checkRange("busy_after", j.BusyAfter, maxJobAge))
}

// Check says what is wrong with a record, if anything.
func (r Record) Check(schedulers []string) error {
	switch err := r.Scheduler.check(schedulers); {
	case err != nil:
		return err
	case !r.State.Known():
		return fmt.Errorf("state %.40q is not a job's state", r.State)
	case !slices.Contains([]EndReason{"", TimeLimit, MemoryLimit, NodeFailure, Preempted}, r.EndReason):
		return fmt.Errorf("end_reason %.40q is not time_limit, out_of_memory, node_failure or preempted", r.EndReason)
	case !r.EndedAt.IsZero() && r.EndedAt.Before(r.StartedAt):
		return errors.New("ended_at is before started_at")
	}
	for _, node := range r.Nodes {
		if err := checkName("node", node); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkName("cluster", r.Cluster),
		checkName("scheduler_id", r.SchedulerID),
		checkName("user", r.User),
		checkRange("attempt", r.Attempt, maxAttempt),
		checkRange("the number of nodes", len(r.Nodes), maxJobNodes),
		checkRange("cores", r.Cores, math.MaxInt32),
		checkRange("time_limit_s", r.TimeLimitS, int64(maxJobAge/time.Second)),
		CheckExitCode(r.ExitCode))
}

// Check says what is wrong with a listing, apart from its records.
func (l Listing) Check(schedulers []string) error {
	return cmp.Or(l.Scheduler.check(schedulers), checkName("cluster", l.Cluster))
}

func (s Scheduler) check(known []string) error {
	if !slices.Contains(known, string(s)) {
		return fmt.Errorf("scheduler %.40q is not %s", s, english.WordSeries(known, "or"))
	}
	return nil
}

// CheckExitCode refuses a status that no process can have had.
func CheckExitCode(code *int) error {
	if code == nil || (*code >= -1 && *code <= math.MaxUint16) {
		return nil
	}
	return fmt.Errorf("exit_code %d is not an exit status", *code)
}

func checkRange[T ~int | ~int64](field string, value, most T) error {
	if value < 0 || value > most {
		return fmt.Errorf("%s is %v, outside 0 to %v", field, value, most)
	}
	return nil
}
