package slurm

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm/hostlist"
	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// row is one line of squeue, by column.
type row struct{ columns, values []string }

func (r row) of(column string) string {
	return strings.TrimSpace(r.values[slices.Index(r.columns, column)])
}

// id is the one that people write. "93+1" is a part of the heterogeneous job 93.
func (r row) id() (id string, isPart bool) {
	id, _, isPart = strings.Cut(r.of("JobArrayID"), "+")
	return id, isPart
}

// squeue asks for some columns. Unlike its JSON, they keep their shape from one
// release to the next.
func squeue(ctx context.Context, env, columns []string, options ...string) ([]row, error) {
	// A job's name may hold anything, newlines too. With a separator that its
	// user cannot know, it cannot pass for another job's line.
	separator := "|" + rand.Text()[:12] + "|"
	format := strings.Join(columns, ":"+separator+",") + ":" + separator
	out, err := command.Output(ctx, env, "squeue", append([]string{"--noheader", "--all", "--Format=" + format}, options...)...)
	if err != nil {
		return nil, err
	}
	return parseRows(string(out), separator, columns)
}

func parseRows(out, separator string, columns []string) ([]row, error) {
	fields := strings.Split(out, separator)
	fields, tail := fields[:len(fields)-1], fields[len(fields)-1]
	if len(fields)%len(columns) != 0 || strings.TrimSpace(tail) != "" {
		return nil, fmt.Errorf("read squeue's answer: it is not %d columns a job: %.80q", len(columns), out)
	}
	var rows []row
	for values := range slices.Chunk(fields, len(columns)) {
		rows = append(rows, row{columns, values})
	}
	return rows, nil
}

var recordColumns = []string{
	"JobArrayID", "RestartCnt", "UserName", "Account", "Partition", "State",
	"NodeList", "NumCPUs", "TimeLimit", "StartTime", "EndTime", "exit_code", "Name",
}

func records(rows []row) ([]wire.Record, error) {
	var jobs []wire.Record
	index := map[string]int{}
	for _, r := range rows {
		job, listed, err := r.record()
		if err != nil {
			return nil, fmt.Errorf("read squeue's line for job %s: %w", r.of("JobArrayID"), err)
		}
		if !listed {
			continue
		}
		if i, seen := index[job.SchedulerID]; seen {
			jobs[i] = join(jobs[i], job, strings.HasSuffix(r.of("JobArrayID"), "+0"))
			continue
		}
		index[job.SchedulerID] = len(jobs)
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// record reports false for a line that is not one job in a settled state.
func (r row) record() (job wire.Record, listed bool, err error) {
	// "7_[1-9]" is the tasks of an array that have yet to start; each gets its own line then.
	id, _ := r.id()
	job = wire.Record{
		Scheduler: Name, SchedulerID: id, User: r.of("UserName"), Name: r.of("Name"),
		Account: unlessNull(r.of("Account")), Partition: r.of("Partition"),
		State: state(r.of("State"), r.of("NodeList") != ""), TimeLimitS: seconds(r.of("TimeLimit")),
	}
	if job.State == "" || !jobID.MatchString(id) {
		return job, false, nil
	}
	if job.Attempt, err = strconv.Atoi(r.of("RestartCnt")); err != nil {
		return job, false, fmt.Errorf("its restart count is %q", r.of("RestartCnt"))
	}
	job.Cores = count(r.of("NumCPUs"))
	if job.State.Over() {
		job.EndedAt, job.EndReason = instant(r.of("EndTime")), reasons[r.of("State")]
	}
	// Without nodes, the start is an estimate or the time of cancellation.
	if job.State == wire.Pending || r.of("NodeList") == "" {
		return job, true, nil
	}
	job.StartedAt = instant(r.of("StartTime"))
	if job.State.Over() {
		job.ExitCode = exitCode(r.of("exit_code"))
	}
	job.Nodes, err = hostlist.Expand(r.of("NodeList"))
	return job, true, err
}

var reasons = map[string]wire.EndReason{
	"TIMEOUT": wire.TimeLimit, "OUT_OF_MEMORY": wire.MemoryLimit, "NODE_FAIL": wire.NodeFailure, "BOOT_FAIL": wire.NodeFailure, "PREEMPTED": wire.Preempted,
}

// state is "" for a job between two states.
func state(word string, hasNodes bool) wire.JobState {
	switch word {
	case "COMPLETING", "STAGE_OUT", "REVOKED":
		// The flag hides the state. After a requeue it even comes with the next
		// run's restart count and a start that is no run's.
		return ""
	case "PENDING", "CONFIGURING", "EXPEDITING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT":
		return wire.Pending
	case "SUSPENDED", "STOPPED":
		return wire.Suspended
	case "COMPLETED":
		return wire.Completed
	case "CANCELLED", "PREEMPTED":
		return wire.Cancelled
	case "FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE":
		return wire.Failed
	}
	if hasNodes { // RUNNING, RESIZING, SIGNALING, and what later releases add
		return wire.Running
	}
	return wire.Pending
}

// join adds a part to a heterogeneous job. The job goes by its leader, and
// lasts as long as any part does.
func join(job, part wire.Record, partLeads bool) wire.Record {
	if partLeads {
		job, part = part, job
	}
	if job.State.Over() && !part.State.Over() {
		job.State, job.EndedAt, job.ExitCode, job.EndReason = part.State, time.Time{}, nil, ""
	}
	job.Cores += part.Cores
	job.Nodes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(job.Nodes, part.Nodes))))
	return job
}

func unlessNull(text string) string {
	if text == "(null)" {
		return ""
	}
	return text
}

// count reads a number that squeue may have shortened, as "2K" for 2,048.
func count(text string) int {
	scale := 1.0
	if number, ok := strings.CutSuffix(text, "K"); ok {
		text, scale = number, 1024
	}
	n, _ := strconv.ParseFloat(text, 64) // 0 is "not known"
	return int(n * scale)
}

// instant is zero for words such as "N/A" and "NONE".
func instant(text string) time.Time {
	unix, err := strconv.ParseInt(text, 10, 64)
	if err != nil || unix <= 0 {
		return time.Time{}
	}
	return time.Unix(unix, 0).UTC()
}

// seconds reads [days-][hours:]minutes:seconds. It is 0 for no limit, which
// squeue shows as a word or as a year.
func seconds(limit string) int64 {
	const day, year = 24 * 3600, 365 * 24 * 3600
	days, clock, hasDays := strings.Cut(limit, "-")
	if !hasDays {
		days, clock = "0", limit
	}
	var total int64
	for part := range strings.SplitSeq(clock, ":") {
		total = total*60 + int64(count(part))
	}
	if total += int64(count(days)) * day; total >= year {
		return 0
	}
	return total
}

// exitCode turns what squeue prints into a shell's number: a wait status up to
// Slurm 22.05, and "status:signal" since.
func exitCode(text string) *int {
	var status, signal uint16
	switch n, _ := fmt.Sscanf(text, "%d:%d", &status, &signal); n {
	case 0:
		return nil
	case 1:
		status, signal = status>>8, status&0x7f
	}
	if signal != 0 {
		return new(128 + int(signal))
	}
	return new(int(status))
}
