package sge

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/wire"
)

// maxRead bounds one read of the accounting file; the rest waits for the next.
const maxRead = 4 << 20

// accounting follows the file that accounting(5) describes. qacct reads the same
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
		return nil, fmt.Errorf("read final states: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, fmt.Errorf("read final states: %w", err)
	}
	if first {
		a.offset = info.Size()
	} else if !os.SameFile(info, a.file) || info.Size() < a.offset {
		a.offset = 0
	}
	a.begun, a.file = true, info

	added, err := io.ReadAll(io.NewSectionReader(file, a.offset, maxRead))
	if err != nil {
		return nil, fmt.Errorf("read final states: %w", err)
	}
	added = added[:bytes.LastIndexByte(added, '\n')+1]
	a.offset += int64(len(added))
	return strings.FieldsFunc(string(added), func(c rune) bool { return c == '\n' }), nil
}

// The fields of a line, from 0.
const (
	fieldQueue   = 0
	fieldHost    = 1
	fieldOwner   = 3
	fieldName    = 4
	fieldNumber  = 5
	fieldAccount = 6
	fieldStart   = 9
	fieldEnd     = 10
	fieldFailed  = 11
	fieldExit    = 12
	fieldSlots   = 34
	fieldTask    = 35
	fieldPETask  = 41
)

// Values of the failed field, from sge_status(5).
const (
	failedMigrating    = 24
	failedRescheduling = 25
	failedBySignal     = 100
)

// parseAccounting reports false for a line that is not the end of a job: a
// comment, one host's task of a parallel job, or a run that will be repeated.
func parseAccounting(line string) (wire.Record, bool) {
	f := strings.Split(line, ":")
	if len(f) <= fieldPETask || f[fieldPETask] != "NONE" {
		return wire.Record{}, false
	}
	integer := func(field int) int {
		n, _ := strconv.Atoi(f[field])
		return n
	}
	job := wire.Record{
		Scheduler: wire.GridEngine, SchedulerID: f[fieldNumber], User: f[fieldOwner], Name: f[fieldName],
		Account: f[fieldAccount], Partition: f[fieldQueue], Nodes: []string{f[fieldHost]}, Cores: integer(fieldSlots),
		StartedAt: instant(integer(fieldStart)), EndedAt: instant(integer(fieldEnd)), ExitCode: new(integer(fieldExit)),
	}
	if integer(fieldTask) > 0 {
		job.SchedulerID += "_" + f[fieldTask]
	}
	const killed = 128 + 9
	switch failed, exit := integer(fieldFailed), *job.ExitCode; {
	case failed == failedMigrating, failed == failedRescheduling, integer(fieldStart) == 0:
		return wire.Record{}, false
	case failed == 0 && exit == 0:
		job.State = wire.Completed
	case failed == failedBySignal && exit == killed: // all that qdel leaves
		job.State = wire.Cancelled
	default:
		job.State = wire.Failed
	}
	return job, true
}

func instant(unix int) time.Time {
	if unix > 1e11 { // Univa's Grid Engine writes milliseconds
		unix /= 1000
	}
	return time.Unix(int64(unix), 0).UTC()
}
