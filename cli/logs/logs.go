// Package logs prints a job's output from the server, and follows it through
// new launches and restarts of the server.
package logs

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

const (
	pollEvery = 500 * time.Millisecond
	// lateRounds is how long a follower waits for output that arrives after the
	// news of its job's or its launch's end.
	lateRounds = 3
)

// Options say what to print.
type Options struct {
	LaunchID int64  // 0 for all of the job's launches
	Rank     int    // -1 for all, each line after its rank
	Stream   string // "stdout", "stderr", or "" for both
	Tail     int    // start this many lines from each launch's end; -1 for all
	Follow   bool   // go on until the job ends
	Raw      bool   // do not make the text safe for a terminal
}

// printer is one call of Print.
type printer struct {
	Options
	client *client.Client
	jobID  int64
	out    *bufio.Writer // keeps the first error for Flush
	notes  io.Writer

	readers  map[int64]*reader // by launch
	launches int               // how many are printed from
	overFor  int               // rounds in which the job was seen to be over
	current  int64             // the launch of the last line
}

// Print writes a job's output to out, and remarks about it to notes.
func Print(ctx context.Context, c *client.Client, jobID int64, options Options, out, notes io.Writer) error {
	p := &printer{Options: options, client: c, jobID: jobID, out: bufio.NewWriter(out), notes: notes, readers: map[int64]*reader{}}
	for cutOff := false; ; {
		done, err := p.round(ctx)
		if flushed := p.out.Flush(); flushed != nil {
			return flushed
		}
		if done || err != nil && (!p.Follow || !client.Transient(err)) {
			return err
		}
		if err != nil && !cutOff && ctx.Err() == nil {
			p.note("%v; still trying", err)
		}
		cutOff = err != nil
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
}

// round prints what is new, and reports whether that was the last of it.
func (p *printer) round(ctx context.Context) (done bool, err error) {
	job, err := p.client.Job(ctx, p.jobID)
	if err != nil {
		return false, err
	}
	if job.State.Over() {
		p.overFor++
	}
	done = !p.Follow || p.overFor > lateRounds
	launches, err := p.client.Launches(ctx, p.jobID)
	if err != nil {
		return false, err
	}
	launches = slices.DeleteFunc(launches, p.passesOver)
	p.launches = len(launches)
	if len(launches) == 0 && (done || p.LaunchID != 0) {
		return true, p.explainNothing(job)
	}
	for _, launch := range launches {
		if p.readers[launch.ID] == nil {
			p.readers[launch.ID] = newReader(p)
		}
		r := p.readers[launch.ID]
		r.launch = launch // its command may have come since
		if launch.EndedAt != nil {
			r.endedFor++
		}
		if err := r.catchUp(ctx, done || r.endedFor > lateRounds); err != nil {
			return false, err
		}
	}
	return done, nil
}

func (p *printer) passesOver(launch api.Launch) bool {
	return p.LaunchID != 0 && launch.ID != p.LaunchID || launch.Size > 0 && p.Rank >= launch.Size
}

func (p *printer) explainNothing(job api.Job) error {
	switch {
	case p.Rank >= 0 && job.Size > 0 && p.Rank >= job.Size:
		return fmt.Errorf("job %d has no rank %d: its ranks are 0 to %d", job.ID, p.Rank, job.Size-1)
	case p.LaunchID != 0:
		return fmt.Errorf("job %d has no launch %d", job.ID, p.LaunchID)
	}
	p.note("no rank of job %d has reported, so there is no output", job.ID)
	return nil
}

func (p *printer) note(format string, args ...any) {
	_ = p.out.Flush() // so that the note comes after what it is about; Print reports the error
	fmt.Fprintln(p.notes, "rankwatch:", terminal.Line(fmt.Sprintf(format, args...)))
}
