// Package slurm asks Slurm about its jobs, and cancels or requeues them, through
// its client commands.
package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Client talks to the cluster that slurm.conf names.
type Client struct {
	env []string
}

// New returns a client. It drops the variables with which a user narrows or
// redirects the commands: a job missing from a listing is taken to have ended.
func New() *Client {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SQUEUE_") || strings.HasPrefix(variable, "SCANCEL_") ||
			strings.HasPrefix(variable, "SLURM_CLUSTERS=")
	})
	return &Client{env: append(env, "SLURM_TIME_FORMAT=%s")}
}

// ConfigFile is the slurm.conf that the commands will read, if it is in one of
// the usual places.
func ConfigFile() string {
	if path := os.Getenv("SLURM_CONF"); path != "" {
		return path
	}
	for _, path := range []string{"/run/slurm/conf/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return "/etc/slurm/slurm.conf"
}

// Setting returns a value of the running configuration, or "" if it is unset.
func (c *Client) Setting(ctx context.Context, name string) (string, error) {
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
func (c *Client) Cluster(ctx context.Context) (string, error) {
	name, err := c.Setting(ctx, "ClusterName")
	if err == nil && name == "" {
		err = errors.New("scontrol shows no ClusterName; name the cluster with --cluster")
	}
	return name, err
}

// Jobs lists all jobs, and those that ended in the last few minutes, in one query.
func (c *Client) Jobs(ctx context.Context) ([]wire.Record, error) {
	// A job's name may hold anything, newlines too. With a separator that its
	// owner cannot know, it cannot pass for another job's line.
	separator := "|" + rand.Text()[:12] + "|"
	format := strings.Join(columns(), ":"+separator+",") + ":" + separator
	out, err := command.Output(ctx, c.env, "squeue", "--noheader", "--all", "--local", "--states=all", "--Format="+format)
	if err != nil {
		return nil, err
	}
	return parse(string(out), separator)
}

// Identify returns the id that people write for the job with a raw id, and its attempt.
func (c *Client) Identify(ctx context.Context, rawID string) (id string, attempt int, err error) {
	out, err := command.Output(ctx, c.env, "squeue", "--noheader", "--all", "--local", "--states=all", "--jobs="+rawID,
		"--Format=JobID:|,JobArrayID:|,RestartCnt:|")
	if err != nil {
		return "", 0, err
	}
	// The raw id of an array's last task, and of a heterogeneous job, lists all the others too.
	for line := range strings.Lines(string(out)) {
		if fields := strings.Split(line, "|"); len(fields) > 3 && fields[0] == rawID {
			id, _, _ = strings.Cut(fields[1], "+")
			if attempt, err = strconv.Atoi(fields[2]); err == nil && jobID.MatchString(id) {
				return id, attempt, nil
			}
		}
	}
	return "", 0, fmt.Errorf("squeue does not list job %s", rawID)
}

// Finished returns nothing, since Jobs has the final states.
func (*Client) Finished() ([]wire.Record, error) { return nil, nil }

var jobID = regexp.MustCompile(`^\d+(_\d+)?$`)

// Act cancels or requeues a job. The first part of a heterogeneous job stands for all.
func (c *Client) Act(ctx context.Context, action wire.Action, job wire.Record) error {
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
