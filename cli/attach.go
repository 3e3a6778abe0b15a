package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rankwatch/rankwatch/collectors/attach"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/web/report"
)

// ranksMissing is attach's exit status when it cannot show every rank.
const ranksMissing exitStatus = 2

// attachment is one run of `rankwatch attach`.
type attachment struct {
	jobIDs     []string // one for each of all.Schedulers
	pid        int
	nodes      []string
	shell      string
	pick       string
	stallAfter time.Duration
	reportFile string
	// reportFormat, if set, has a report printed in place of the verdict and the tree.
	reportFormat report.Format
	once         bool
	json, full   bool

	out, notes io.Writer
	session    *attach.Session
	launch     attach.Launch
}

func attachCommand() *cobra.Command {
	var a attachment
	command := &cobra.Command{
		Use:   "attach (" + strings.Join(jobFlags(), " | ") + ")",
		Short: "Watch a running job that was launched without rankwatch",
		Long: "Find the ranks of a running job on all its nodes, derive their calls from their stacks, and print\n" +
			"a verdict and one stack tree. Of a job with no ranks, take its own processes.\n" +
			"With a server, go on reporting to it until the job\n" +
			"ends or you press Ctrl-C. The exit status is 2 if some rank was not found or has no stack.\n" +
			"The nodes must have this program at the same path.",
		Example: "  rankwatch attach --slurm 1234\n  rankwatch attach --sge 5678 --once --report ticket.html\n  rankwatch attach --pid 4242",
		Args:    cobra.NoArgs,
		RunE:    a.execute,
	}
	flags := command.Flags()
	a.addFlags(flags)
	flags.StringSliceVar(&a.nodes, "nodes", nil, "more nodes to look on, where mpirun's own cannot all be found")
	flags.StringVar(&a.shell, "rsh", "", "reach the nodes with this command, such as \"ssh -p 2222\"")
	flags.StringVar(&a.reportFile, "report", "", "save a report in this .html or .md file")
	flags.BoolVar(&a.once, "once", false, "print the verdict and the tree and leave, without a server")
	return command
}

func jobFlags() (flags []string) {
	for _, name := range all.Names() {
		flags = append(flags, "--"+name+" JOBID")
	}
	return append(flags, "--pid MPIRUN_PID")
}

// addFlags adds those that inspect has too.
func (a *attachment) addFlags(flags *pflag.FlagSet) {
	a.jobIDs = make([]string, len(all.Schedulers))
	for i, s := range all.Schedulers {
		flags.StringVar(&a.jobIDs[i], string(s.Info().Name), "", "the id of a "+s.Info().Title+" job")
	}
	flags.IntVar(&a.pid, "pid", 0, "the pid of an mpirun on this machine")
	flags.StringVar(&a.pick, "pick", "", "which of several launches, by its number or name in the list")
	flags.DurationVar(&a.stallAfter, "stall-after", 0, "how long ranks must be held up to count (default: 10s here, and the server's own there)")
	flags.BoolVar(&a.json, "json", false, "print the verdict and the tree as JSON")
	flags.BoolVar(&a.full, "full", false, "show MPI's inner frames and all threads")
}

func (a *attachment) execute(command *cobra.Command, _ []string) error {
	ctx, stop := interruptible(command.Context(), syscall.SIGHUP)
	defer stop()
	a.out, a.notes = command.OutOrStdout(), command.ErrOrStderr()
	if a.stallAfter < 0 {
		return errors.New("--stall-after cannot be negative")
	}
	target, err := a.target(ctx)
	if err != nil {
		return err
	}
	target.AddNodes(a.nodes)
	if strings.TrimSpace(a.shell) != "" {
		target.UseShell(a.shell)
	}
	binary, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program, to run it on the nodes: %w", err)
	}

	a.session = attach.Open(ctx, target, binary)
	defer a.session.Close()
	for _, line := range a.session.Unreached() {
		a.note("%s", line)
	}
	if a.launch, err = a.choose(a.session.Launches()); err != nil {
		return err
	}
	a.note("found %s", describeLaunch(a.launch))
	a.session.Watch(a.launch)
	return a.watch(ctx)
}

func (a *attachment) target(ctx context.Context) (attach.Target, error) {
	given := func(id string) bool { return id != "" }
	switch i := slices.IndexFunc(a.jobIDs, given); {
	case i < 0 && a.pid != 0:
		return attach.Launcher(ctx, a.pid)
	case i >= 0 && a.pid == 0 && !slices.ContainsFunc(a.jobIDs[i+1:], given):
		return attach.Job(ctx, all.Schedulers[i], a.jobIDs[i])
	}
	return attach.Target{}, errors.New("name the job with one of " + english.WordSeries(jobFlags(), "and"))
}

func (a *attachment) choose(launches []attach.Launch) (attach.Launch, error) {
	if len(launches) == 0 {
		a.note("found 0 ranks: no process of the job on the nodes that were reached has a rank")
		return attach.Launch{}, ranksMissing
	}
	for i, launch := range launches {
		if a.pick == strconv.Itoa(i+1) || a.pick == launch.Key || a.pick == "" && len(launches) == 1 {
			return launch, nil
		}
	}
	for i, launch := range launches {
		a.note("%d: %s, started %s ago, %s", i+1, launch.Key, launch.Job.Age.Round(time.Second), describeLaunch(launch))
	}
	if a.pick != "" {
		return attach.Launch{}, fmt.Errorf("the job has no launch %q: give --pick a number or name from the list", a.pick)
	}
	return attach.Launch{}, fmt.Errorf("the job has %d launches: choose one with --pick NUMBER", len(launches))
}

func describeLaunch(launch attach.Launch) string {
	size, nodes := "an unknown number of", launch.Nodes[0]
	if launch.Size > 0 {
		size = strconv.Itoa(launch.Size)
	}
	if len(launch.Nodes) > 1 {
		nodes = fmt.Sprintf("%d nodes", len(launch.Nodes))
	}
	return fmt.Sprintf("%d of %s ranks on %s: %s", launch.Ranks.Len(), size, nodes, cmp.Or(launch.Command, launch.Key))
}

// note prints a line about the attachment itself, apart from its result.
func (a *attachment) note(format string, args ...any) {
	fmt.Fprintln(a.notes, "rankwatch:", terminal.Line(fmt.Sprintf(format, args...)))
}
