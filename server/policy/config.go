package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const defaultMaxRequeues = 3

// Config says what to do about hung jobs. With no Action, nothing is done.
type Config struct {
	Action wire.Action `yaml:"action"`
	// After is the time from the warning to the action.
	After time.Duration `yaml:"after"`
	// DryRun warns and records, and leaves the job alone.
	DryRun bool `yaml:"dry_run"`
	// ActOnTimedOut also acts on jobs that are hung only for having been stalled
	// a long time. Those may be healthy.
	ActOnTimedOut bool `yaml:"act_on_timed_out"`
	// MaxRequeues is how often one job is requeued before it is cancelled instead.
	MaxRequeues int `yaml:"max_requeues"`

	ExcludeUsers      []string `yaml:"exclude_users"`
	ExcludeAccounts   []string `yaml:"exclude_accounts"`
	ExcludePartitions []string `yaml:"exclude_partitions"`
}

// Validate reports a policy that cannot be meant.
func (c Config) Validate() error {
	switch {
	case c.Action == "" && (c.After != 0 || c.DryRun || c.ActOnTimedOut):
		return errors.New("the policy has no action: set it to cancel or requeue")
	case c.Action == "":
		return nil
	case c.Action != wire.Cancel && c.Action != wire.Requeue:
		return fmt.Errorf("the policy's action is %q, not cancel or requeue", c.Action)
	case c.After <= 0:
		return errors.New("the policy needs after: how long a job stays hung before the action, such as 30m")
	case c.MaxRequeues < 0:
		return errors.New("the policy's max_requeues is negative")
	}
	return nil
}

// hang is an incident with all that decides whether the policy applies.
type hang struct {
	incidentID, launchID, jobID int64
	owner, account, partition   string
	state                       wire.JobState
	open                        bool
	// vouched says that the scheduler's owner and start match the collectors'.
	vouched bool
	// othersAdvance says that another launch of the job is healthy.
	othersAdvance bool
	// hungAt and provedAt are nil unless it is so now, and has been since then.
	hungAt, provedAt *time.Time
}

// objection says why a job must be left alone, or is empty. The job must have
// been hung without a break since the given time.
func (c Config) objection(s hang, since time.Time) string {
	began := s.provedAt
	if c.ActOnTimedOut && s.hungAt != nil {
		began = s.hungAt
	}
	switch {
	case c.Action == "":
		return "the policy is off"
	case s.state != wire.Running:
		return "it is " + string(s.state)
	case !s.vouched:
		return "the scheduler has not confirmed it"
	case !s.open || began == nil || began.After(since):
		return "it has not stayed hung"
	case s.othersAdvance:
		return "another of its launches is healthy"
	case slices.Contains(c.ExcludeUsers, s.owner),
		slices.Contains(c.ExcludeAccounts, s.account),
		slices.Contains(c.ExcludePartitions, s.partition):
		return "it is excluded"
	}
	return ""
}

func (c Config) accepts(verdict api.Verdict) bool {
	return verdict.Health == api.Hung && (verdict.Proved || c.ActOnTimedOut)
}
