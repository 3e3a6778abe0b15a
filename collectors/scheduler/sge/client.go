package sge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// keepListed is how long a job that has left qstat is kept for its accounting
	// line, which comes after accounting_flush_time, 15 s by default.
	keepListed = 15 * time.Minute
	// maxLookups bounds the accounts asked for in one poll.
	maxLookups = 200
)

// client talks to the cell that SGE_ROOT and SGE_CELL name, and remembers earlier answers.
type client struct {
	env        []string
	accounting []*accounting
	seen       map[string]listedJob // by scheduler id
}

type listedJob struct {
	job wire.Record
	at  time.Time
}

func (gridEngine) NewClient() scheduler.Client {
	root := cmp.Or(os.Getenv("SGE_ROOT"), "/var/lib/gridengine") // where Debian's commands look
	cell := cmp.Or(os.Getenv("SGE_CELL"), "default")
	path := filepath.Join(root, cell, "common", "accounting")
	return &client{
		env:        append(os.Environ(), "TZ=UTC"), // qstat prints times with no zone
		accounting: []*accounting{{path: path}, {path: path + ".jsonl"}},
		seen:       map[string]listedJob{},
	}
}

// Cluster returns the name that a job's collectors give, if started in the same
// environment.
func (*client) Cluster(context.Context) (string, error) {
	return cmp.Or(os.Getenv("SGE_CLUSTER_NAME"), identity.DefaultCluster), nil
}

// Jobs lists all jobs in one query. That has no accounts or addresses, so a second asks for
// those of the jobs that have just started.
func (c *client) Jobs(ctx context.Context) ([]wire.Record, error) {
	out, err := command.Output(ctx, c.env, "qstat", "-xml", "-f", "-ne", "-r", "-s", "prs", "-u", "*")
	if err != nil {
		return nil, err
	}
	jobs, err := parseQstat(out)
	if err != nil {
		return nil, err
	}
	c.remember(jobs, c.newDetails(ctx, jobs), time.Now())
	return jobs, nil
}

// newDetails returns, by job number, those that are not known yet. Every job has an account.
func (c *client) newDetails(ctx context.Context, jobs []wire.Record) map[string]details {
	found := map[string]details{}
	var numbers []string
	for _, job := range jobs {
		_, listed := found[number(job)]
		if job.State != wire.Pending && c.seen[job.SchedulerID].job.Account == "" && !listed && len(numbers) < maxLookups {
			found[number(job)] = details{}
			numbers = append(numbers, number(job))
		}
	}
	if len(numbers) > 0 {
		// A job that ended meanwhile makes this fail, and the next poll asks again.
		out, _ := command.Output(ctx, c.env, "qstat", "-xml", "-j", strings.Join(numbers, ","))
		parseDetails(out, found)
	}
	return found
}

func (c *client) remember(jobs []wire.Record, fresh map[string]details, now time.Time) {
	for i, job := range jobs {
		found, last := fresh[number(job)], c.seen[job.SchedulerID].job
		jobs[i].Account, jobs[i].MailTo = cmp.Or(found.account, last.Account), cmp.Or(found.mailTo, last.MailTo)
		// A job that is ended at its limit is listed as deleted.
		if job.State == wire.Cancelled && !job.StartedAt.IsZero() &&
			(last.EndReason == wire.TimeLimit || last.State != wire.Cancelled && atLimit(job.TimeLimitS, now.Sub(job.StartedAt))) {
			jobs[i].State, jobs[i].EndReason = wire.Failed, wire.TimeLimit
		}
		c.seen[job.SchedulerID] = listedJob{job: jobs[i], at: now}
	}
	maps.DeleteFunc(c.seen, func(_ string, s listedJob) bool { return now.Sub(s.at) > keepListed })
}

// atLimit allows a second, as each node times the job from when it hears of it.
func atLimit(limitS int64, ran time.Duration) bool {
	return limitS > 0 && ran >= time.Duration(limitS-1)*time.Second
}

func number(job wire.Record) string {
	number, _, _ := strings.Cut(job.SchedulerID, "_")
	return number
}

// Finished returns the final states that were accounted since the last call.
func (c *client) Finished(context.Context) (jobs []wire.Record, err error) {
	var lines []string
	for _, file := range c.accounting {
		added, trouble := file.read()
		if lines = append(lines, added...); trouble != nil {
			err = errors.Join(err, fmt.Errorf("read final states: %w", trouble))
		}
	}
	for _, line := range lines {
		job, ok := parseAccounting(line)
		if !ok {
			continue
		}
		// The line does not say which run it is of; qstat did.
		last := c.seen[job.SchedulerID].job
		if last.StartedAt.After(job.EndedAt) {
			continue
		}
		job.Attempt, job.MailTo = last.Attempt, last.MailTo
		// The line may not say so: a script can end by itself once its tasks on other nodes are killed.
		if last.EndReason == wire.TimeLimit || job.State != wire.Completed && atLimit(last.TimeLimitS, job.EndedAt.Sub(job.StartedAt)) {
			job.State, job.EndReason = wire.Failed, wire.TimeLimit
		}
		if len(last.Nodes) > 0 {
			job.Nodes = last.Nodes
		}
		jobs = append(jobs, job)
	}
	return jobs, err
}

// MailTo has what Jobs has found, since qstat forgets a job as it ends.
func (c *client) MailTo(_ context.Context, id string) (string, error) {
	return *cmp.Or(c.seen[id].job.MailTo, new(string)), nil
}

var jobID = regexp.MustCompile(`^\d+(_\d+)?$`)

// Act deletes or reschedules a job, or one task of an array.
func (c *client) Act(ctx context.Context, action wire.Action, job wire.Record) error {
	if !jobID.MatchString(job.SchedulerID) {
		return fmt.Errorf("%q is not a Grid Engine job id", job.SchedulerID)
	}
	id := strings.Replace(job.SchedulerID, "_", ".", 1)
	switch action {
	case wire.Cancel:
		_, err := command.Output(ctx, c.env, "qdel", id)
		return err
	case wire.Requeue:
		return c.reschedule(ctx, id)
	}
	return fmt.Errorf("%q is not an action", action)
}

// reschedule reads qmod's answer, because it exits with 0 when it refuses a job
// that is interactive or not rerunnable.
func (c *client) reschedule(ctx context.Context, id string) error {
	out, err := command.Output(ctx, c.env, "qmod", "-rj", id)
	if said := strings.Join(strings.Fields(string(out)), " "); err == nil && !strings.Contains(said, "rescheduling of") {
		return fmt.Errorf("qmod did not reschedule it: %s", said)
	}
	return err
}
