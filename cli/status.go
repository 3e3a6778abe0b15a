package cli

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/cli/status"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// statusView draws the jobs, or one job, once or again and again.
type statusView struct {
	client *client.Client
	jobID  int64 // 0 for the list

	asJSON, watch         bool
	launch                int64
	user, health          string
	account, since, until string
	limit                 int
}

func statusCommand() *cobra.Command {
	var view statusView
	cmd := &cobra.Command{
		Use:   "status [JOB]",
		Short: "Show the jobs, or one job's verdict and grid",
		Long: `Show the jobs, those that are held up first, or one job's verdict and grid.
JOB is rankwatch's id or the scheduler's, such as 1234 or 1234_7. Write id:1234,
slurm:1234 or sge:1234 to say which.`,
		Args: cobra.MaximumNArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
			view.client = c
			if len(args) == 1 {
				if view.jobID, err = findJob(cmd.Context(), c, args[0]); err != nil {
					return err
				}
			}
			return view.show(cmd.Context(), cmd.OutOrStdout())
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&view.asJSON, "json", false, "print JSON")
	flags.BoolVarP(&view.watch, "watch", "w", false, "draw it again each second, until the job ends or Ctrl-C")
	flags.Int64Var(&view.launch, "launch", 0, "show the launch with this `id`, not the least healthy")
	flags.StringVarP(&view.user, "user", "u", "", "list only this `user`'s jobs")
	flags.StringVar(&view.account, "account", "", "list only this `account`'s jobs")
	flags.StringVar(&view.since, "since", "", "list only jobs that ran from this `time` on, such as 2030-01-31 or 7d")
	flags.StringVar(&view.until, "until", "", "list only jobs that ran before this `time`")
	flags.StringVar(&view.health, "health", "", "list only jobs of this `health`: ok, stalled, hung, crashed or unknown")
	flags.IntVar(&view.limit, "limit", 30, "list at most this `many` jobs")
	return cmd
}

func (v *statusView) show(ctx context.Context, out io.Writer) error {
	text, over, err := v.draw(ctx, terminal.Measure(out))
	if err != nil {
		return err
	}
	if !v.watch || over {
		_, err = io.WriteString(out, text)
		return err
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	for last := text; ; {
		screen := terminal.Measure(out)
		if _, err := io.WriteString(out, screen.Redraw(text)); err != nil || over || !pause(ctx, time.Second) {
			return err
		}
		text, over, err = v.draw(ctx, screen)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			last = text
		case client.Transient(err) && !v.asJSON:
			text = fmt.Sprintf("STALE, still trying: %s\n\n%s", terminal.Line(err.Error()), last)
		default:
			return err
		}
	}
}

// pause reports whether the time passed before the context ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// draw also reports whether what it drew will change no more.
func (v *statusView) draw(ctx context.Context, screen terminal.Screen) (text string, over bool, err error) {
	if v.jobID != 0 {
		return v.drawJob(ctx, screen)
	}
	jobs, more, err := v.listJobs(ctx)
	switch {
	case err != nil:
		return "", false, err
	case v.asJSON:
		text, err = jsonText(map[string]any{"jobs": jobs, "more": more})
	case len(jobs) == 0:
		text = "No jobs. To watch one: rankwatch run -- mpirun -n 4 ./app\n"
	case more:
		text = status.Jobs(screen, jobs, time.Now()) + "There are more; --limit shows them.\n"
	default:
		text = status.Jobs(screen, jobs, time.Now())
	}
	return text, false, err
}

// listJobs puts those that need attention first, so that trouble is never below the limit.
func (v *statusView) listJobs(ctx context.Context) (jobs []api.Job, more bool, err error) {
	jobs = []api.Job{}
	for _, query := range []url.Values{{"order": {"attention"}}, {"ended": {"true"}}} {
		query.Set("health", v.health)
		query.Set("user", v.user)
		query.Set("account", v.account)
		query.Set("since", v.since)
		query.Set("until", v.until)
		query.Set("cluster", v.client.Endpoint.Cluster)
		query.Set("limit", strconv.Itoa(v.limit))
		page, err := v.client.Jobs(ctx, query)
		if err != nil {
			return nil, false, err
		}
		for _, job := range page.Jobs { // one may have ended between the two requests
			if !slices.ContainsFunc(jobs, func(listed api.Job) bool { return listed.ID == job.ID }) {
				jobs = append(jobs, job)
			}
		}
		if len(jobs) > v.limit || page.Next != "" {
			return jobs[:min(len(jobs), v.limit)], true, nil
		}
	}
	return jobs, false, nil
}

// jobStatus is what `status JOB --json` prints: the diagnosis, with the job and its grid.
type jobStatus struct {
	api.Diagnosis
	Job    api.Job                `json:"job"`
	Size   int                    `json:"size"`
	States map[string]rankset.Set `json:"states"`
}

func (v *statusView) drawJob(ctx context.Context, screen terminal.Screen) (text string, over bool, err error) {
	job, err := v.client.Job(ctx, v.jobID)
	if err != nil {
		return "", false, err
	}
	diagnosis, err := v.client.Diagnosis(ctx, job.ID, v.launch)
	if err != nil {
		return "", false, err
	}
	grid, err := v.client.Grid(ctx, job.ID, diagnosis.LaunchID)
	if v.asJSON && err == nil {
		text, err = jsonText(jobStatus{diagnosis, job, grid.Size, grid.States})
		return text, job.State.Over(), err
	}
	return status.Job(screen, job, diagnosis, grid.Size, grid.States, time.Now()), job.State.Over(), err
}

func jsonText(value any) (string, error) {
	var text strings.Builder
	err := terminal.JSON(&text, value)
	return text.String(), err
}
