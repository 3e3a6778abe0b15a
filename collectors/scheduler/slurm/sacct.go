package slurm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// keepRun is how long a run is remembered that squeue no longer shows, as while it completes.
	keepRun = 15 * time.Minute
	// The accounting database lags, so it is asked about a run this many times.
	maxAsks    = 3
	maxLookups = 200
	// sacctTimeout keeps a database that is down from holding the listing up.
	sacctTimeout = 5 * time.Second
)

// run is one that was seen going.
type run struct {
	job  wire.Record
	seen time.Time
	asks int
}

// unexplained notes the runs of a listing. squeue does not say who cancelled a job, nor why
// one was requeued, so those are kept to ask sacct about.
func (c *client) unexplained(jobs []wire.Record, now time.Time) {
	for _, job := range jobs {
		was, known := c.going[job.SchedulerID]
		if known && (job.Attempt != was.job.Attempt || job.State == wire.Cancelled && job.EndReason == "") {
			c.ended = append(c.ended, was)
		}
		if delete(c.going, job.SchedulerID); job.State == wire.Running || job.State == wire.Suspended {
			c.going[job.SchedulerID] = run{job: job, seen: now}
		}
	}
	maps.DeleteFunc(c.going, func(_ string, r run) bool { return now.Sub(r.seen) > keepRun })
}

// Finished returns the ends that only the accounting database explains. Many sites have none,
// so its errors are no trouble.
func (c *client) Finished(ctx context.Context) (explained []wire.Record, _ error) {
	asked := c.ended[:min(len(c.ended), maxLookups)]
	if len(asked) == 0 {
		return nil, nil
	}
	ids := make([]string, len(asked))
	for i, r := range asked {
		ids[i] = r.job.SchedulerID
	}
	ctx, cancel := context.WithTimeout(ctx, sacctTimeout)
	defer cancel()
	out, err := command.Output(ctx, c.env, "sacct", "--noheader", "--parsable2", "--allocations", "--duplicates", "--allusers",
		"--format=JobID,Start,End,State", "--jobs="+strings.Join(ids, ","))
	c.ended = slices.Clone(c.ended[len(asked):])
	names := map[string]string{}
	for _, r := range asked {
		job, settled := accounted(string(out), r.job)
		if uid := job.CancelledBy; uid != "" {
			if names[uid] == "" {
				names[uid] = userName(ctx, uid)
			}
			job.CancelledBy = names[uid]
		}
		if job.State.Over() {
			explained = append(explained, job)
		} else if r.asks++; !settled && err == nil && r.asks < maxAsks {
			c.ended = append(c.ended, r)
		}
	}
	return explained, nil
}

// accounted gives a run the end that sacct has for it, with a uid in CancelledBy. A run
// that was only requeued is settled, and stays as it is.
func accounted(out string, job wire.Record) (_ wire.Record, settled bool) {
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 4 || strings.TrimSuffix(f[0], "+0") != job.SchedulerID || !instant(f[1]).Equal(job.StartedAt) || instant(f[2]).IsZero() {
			continue
		}
		word, by, _ := strings.Cut(f[3], " by ")
		if ended := state(word, true); ended.Over() {
			job.State, job.EndReason, job.CancelledBy, job.EndedAt = ended, reasons[word], by, instant(f[2])
		}
		return job, true
	}
	return job, false
}

// userName asks the site's directory, which a static binary cannot do itself.
func userName(ctx context.Context, uid string) string {
	entry, _ := command.Output(ctx, nil, "getent", "--", "passwd", uid) // then it has no name
	name, _, _ := strings.Cut(string(entry), ":")
	return cmp.Or(name, "uid "+uid)
}
