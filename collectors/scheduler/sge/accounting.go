package sge

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxRead bounds one read of the accounting file; the rest waits for the next.
const maxRead = 4 << 20

// accounting follows a file that accounting(5) describes. qacct reads the same
// file, but all of it for each job.
type accounting struct {
	path   string
	begun  bool
	file   os.FileInfo
	offset int64
}

// read returns the whole lines added since the last call. The first call skips
// the cell's history.
func (a *accounting) read() ([]string, error) {
	first := !a.begun
	file, err := os.Open(a.path)
	if errors.Is(err, fs.ErrNotExist) { // no job has ended yet, or it is being rotated
		a.begun = true
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if first {
		a.offset = info.Size()
	} else if !os.SameFile(info, a.file) || info.Size() < a.offset {
		a.offset = 0
	}
	a.begun, a.file = true, info

	added, err := io.ReadAll(io.NewSectionReader(file, a.offset, maxRead))
	if err != nil {
		return nil, err
	}
	added = added[:bytes.LastIndexByte(added, '\n')+1]
	a.offset += int64(len(added))
	return strings.FieldsFunc(string(added), func(c rune) bool { return c == '\n' }), nil
}

// Values of the failed field, from sge_status(5).
const (
	failedMigrating    = 24
	failedRescheduling = 25
	failedBySignal     = 100
)

// usage is a line of either file. The names are those of Open Cluster Scheduler's
// accounting.jsonl, whose manual misspells pe_taskid.
type usage struct {
	Queue   string `json:"qname"`
	Node    string `json:"hostname"`
	User    string `json:"owner"`
	Name    string `json:"job_name"`
	Number  int    `json:"job_number"`
	Account string `json:"account"`
	Start   int    `json:"start_time"`
	End     int    `json:"end_time"`
	Failed  int    `json:"failed"`
	Exit    int    `json:"exit_status"`
	Slots   int    `json:"slots"`
	Task    int    `json:"task_number"`
	PETask  string `json:"pe_taskid"`
}

// readUsage leaves Number 0 for a line that is no record.
func readUsage(line string) (u usage) {
	if strings.HasPrefix(line, "{") {
		if json.Unmarshal([]byte(line), &u) != nil {
			return usage{}
		}
		return u
	}
	f := strings.Split(line, ":") // in the order of accounting(5)
	if len(f) < 42 {
		return u
	}
	integer := func(field int) int {
		n, _ := strconv.Atoi(f[field])
		return n
	}
	return usage{
		Queue: f[0], Node: f[1], User: f[3], Name: f[4], Number: integer(5), Account: f[6],
		Start: integer(9), End: integer(10), Failed: integer(11), Exit: integer(12),
		Slots: integer(34), Task: integer(35), PETask: f[41],
	}
}

// parseAccounting is not ok for a line that is not the end of a job: a
// comment, one node's task of a parallel job, or a run that will be repeated.
func parseAccounting(line string) (job wire.Record, ok bool) {
	u := readUsage(line)
	if u.Number == 0 || u.PETask != "NONE" && u.PETask != "" {
		return wire.Record{}, false
	}
	job = wire.Record{
		Scheduler: Name, SchedulerID: strconv.Itoa(u.Number), User: u.User, Name: u.Name,
		Account: u.Account, Partition: u.Queue, Nodes: []string{u.Node}, Cores: u.Slots,
		StartedAt: instant(u.Start), EndedAt: instant(u.End), ExitCode: &u.Exit,
	}
	if u.Task > 0 {
		job.SchedulerID += "_" + strconv.Itoa(u.Task)
	}
	const killed = 128 + 9
	switch {
	case u.Failed == failedMigrating, u.Failed == failedRescheduling, u.Start == 0:
		return wire.Record{}, false
	case u.Failed == 0 && u.Exit == 0:
		job.State = wire.Completed
	case u.Failed == failedBySignal && u.Exit == killed: // all that qdel leaves
		job.State = wire.Cancelled
	default:
		job.State = wire.Failed
	}
	return job, true
}

// instant reads seconds, Univa's milliseconds or Open Cluster Scheduler's microseconds.
func instant(unix int) time.Time {
	switch {
	case unix > 1e14:
		return time.UnixMicro(int64(unix)).UTC()
	case unix > 1e11:
		return time.UnixMilli(int64(unix)).UTC()
	}
	return time.Unix(int64(unix), 0).UTC()
}
