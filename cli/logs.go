package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/output"
)

const (
	pollEvery = 500 * time.Millisecond
	// lateRounds is how long a follower waits for output that arrives after the
	// news of its job's or its launch's end.
	lateRounds = 3
)

// logPrinter follows a job's output through new launches and restarts of the server.
type logPrinter struct {
	onlyLaunch  int64
	rank, tail  int
	stream      string
	follow, raw bool

	client *client.Client
	jobID  int64
	out    *bufio.Writer // keeps the first error for Flush
	notes  io.Writer

	readers  map[int64]*logReader // by launch
	launches int                  // how many are printed from
	overFor  int                  // rounds in which the job was seen to be over
	current  int64                // the launch of the last line
}

func logsCommand() *cobra.Command {
	p := logPrinter{readers: map[int64]*logReader{}}
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print what a job's ranks wrote",
		Long: `Print what a job's ranks wrote, each line after its rank.

Each line is printed as a terminal would leave it, less its colours, so that
a job cannot drive your terminal. --raw prints the bytes as they are.`,
		Example: `  rankwatch logs 1234 --rank 2 -f
  rankwatch logs 1234 --rank 0 --stream stdout --raw > rank0.out`,
		Args: cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			id, err := findJob(ctx, c, args[0])
			if err != nil {
				return err
			}
			p.client, p.jobID, p.out, p.notes = c, id, bufio.NewWriter(cmd.OutOrStdout()), cmd.ErrOrStderr()
			err = p.print(ctx)
			if p.follow && ctx.Err() != nil {
				return nil
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.IntVarP(&p.rank, "rank", "r", -1, "print only this `rank`, with no labels; -1 is all")
	flags.BoolVarP(&p.follow, "follow", "f", false, "go on until the job ends or Ctrl-C")
	flags.IntVarP(&p.tail, "tail", "n", -1, "start this `many` lines from the end, within the last megabyte; -1 is all")
	flags.StringVar(&p.stream, "stream", "", "print only this `stream`: stdout or stderr")
	flags.Int64Var(&p.onlyLaunch, "launch", 0, "print only the launch with this `id`")
	flags.BoolVar(&p.raw, "raw", false, "print bytes as they are, which is not safe for a terminal")
	return cmd
}

func (p *logPrinter) print(ctx context.Context) error {
	for cutOff := false; ; {
		done, err := p.round(ctx)
		if flushed := p.out.Flush(); flushed != nil {
			return flushed
		}
		if done || err != nil && (!p.follow || !client.Transient(err)) {
			return err
		}
		if err != nil && !cutOff && ctx.Err() == nil {
			p.note("%v; still trying", err)
		}
		cutOff = err != nil
		if !pause(ctx, pollEvery) {
			return ctx.Err()
		}
	}
}

// round prints what is new, and reports whether that was the last of it.
func (p *logPrinter) round(ctx context.Context) (done bool, err error) {
	job, err := p.client.Job(ctx, p.jobID)
	if err != nil {
		return false, err
	}
	if job.State.Over() {
		p.overFor++
	}
	done = !p.follow || p.overFor > lateRounds
	launches, err := p.client.Launches(ctx, p.jobID)
	if err != nil {
		return false, err
	}
	launches = slices.DeleteFunc(launches, p.passesOver)
	p.launches = len(launches)
	if len(launches) == 0 && (done || p.onlyLaunch != 0) {
		return true, p.explainNothing(job)
	}
	for _, launch := range launches {
		r := p.readers[launch.ID]
		if r == nil {
			r = &logReader{logPrinter: p}
			r.splitter = output.NewSplitter(func(line output.Line) { r.lines = append(r.lines, line) })
			p.readers[launch.ID] = r
		}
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

func (p *logPrinter) passesOver(launch api.Launch) bool {
	return p.onlyLaunch != 0 && launch.ID != p.onlyLaunch || launch.Size > 0 && p.rank >= launch.Size
}

func (p *logPrinter) explainNothing(job api.Job) error {
	switch {
	case p.rank >= 0 && job.Size > 0 && p.rank >= job.Size:
		return fmt.Errorf("job %d has no rank %d: its ranks are 0 to %d", job.ID, p.rank, job.Size-1)
	case p.onlyLaunch != 0:
		return fmt.Errorf("job %d has no launch %d", job.ID, p.onlyLaunch)
	}
	p.note("no rank of job %d has reported, so there is no output", job.ID)
	return nil
}

func (p *logPrinter) note(format string, args ...any) {
	_ = p.out.Flush() // so that the note comes after what it is about; print reports the error
	fmt.Fprintln(p.notes, "rankwatch:", terminal.Line(fmt.Sprintf(format, args...)))
}
