package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// client talks to the cluster that slurm.conf names.
type client struct {
	env   []string
	going map[string]run // by id
	ended []run          // that sacct is yet to explain
}

func (slurm) NewClient() scheduler.Client { return newClient() }

// newClient drops the variables with which a user narrows or redirects the
// commands: a job missing from a listing is taken to have ended.
func newClient() *client {
	return &client{going: map[string]run{}, env: append(environWithout("SQUEUE_", "SCANCEL_", "SACCT_", "SLURM_CLUSTERS="), "SLURM_TIME_FORMAT=%s")}
}

// environWithout leaves out the variables with some prefixes, but for those that say where Slurm is.
func environWithout(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		starts := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
		return !starts("SLURM_CONF") && slices.ContainsFunc(prefixes, starts)
	})
}

// setting returns a value of the running configuration, or "" if it is unset.
func (c *client) setting(ctx context.Context, name string) (string, error) {
	out, err := command.Output(ctx, c.env, "scontrol", "show", "config")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(out)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == name {
			return unlessNull(strings.TrimSpace(value)), nil
		}
	}
	return "", nil
}

// Cluster returns the name that jobs find in SLURM_CLUSTER_NAME.
func (c *client) Cluster(ctx context.Context) (string, error) {
	name, err := c.setting(ctx, "ClusterName")
	if err == nil && name == "" {
		err = errors.New("scontrol shows no ClusterName; name the cluster with --cluster")
	}
	return name, err
}

// Jobs lists all jobs, and those that ended in the last few minutes, in one query.
func (c *client) Jobs(ctx context.Context) ([]wire.Record, error) {
	rows, err := squeue(ctx, c.env, recordColumns, "--local", "--states=all")
	if err != nil {
		return nil, err
	}
	jobs, err := records(rows)
	c.unexplained(jobs, time.Now())
	return jobs, err
}

var mailUser = regexp.MustCompile(`(?m)^ +MailUser=(.*) MailType=`)

// MailTo asks about one job, whose text can then pass for no other's. Slurm shows
// --mail-user only with a --mail-type.
func (c *client) MailTo(ctx context.Context, id string) (string, error) {
	if !jobID.MatchString(id) {
		return "", fmt.Errorf("%q is not a Slurm job id", id)
	}
	out, err := command.Output(ctx, c.env, "scontrol", "show", "job", id)
	if m := mailUser.FindSubmatch(out); m != nil {
		return string(m[1]), err
	}
	return "", err
}

var jobID = regexp.MustCompile(`^\d+(_\d+)?$`)

// Act cancels or requeues a job. The first part of a heterogeneous job stands for all.
func (c *client) Act(ctx context.Context, action wire.Action, job wire.Record) error {
	if !jobID.MatchString(job.SchedulerID) {
		return fmt.Errorf("%q is not a Slurm job id", job.SchedulerID)
	}
	var err error
	switch action {
	case wire.Cancel:
		_, err = command.Output(ctx, c.env, "scancel", job.SchedulerID)
	case wire.Requeue:
		_, err = command.Output(ctx, c.env, "scontrol", "requeue", job.SchedulerID)
	default:
		err = fmt.Errorf("%q is not an action", action)
	}
	return err
}
