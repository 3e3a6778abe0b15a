package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/attach"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/web/report"
)

const (
	// attachStallAfter is shorter than a server's, because someone is waiting
	// and already suspects the job.
	attachStallAfter = 10 * time.Second
	// attachSamples is the least that a verdict is based on.
	attachSamples = 3
)

type attachResult struct {
	Found   int             `json:"found"`
	Size    int             `json:"size"`
	Verdict api.Verdict     `json:"verdict"`
	Stacks  *stacktree.Tree `json:"stacks"`

	states []api.RankState
	nodes  []api.LaunchNode
}

// watch prints a first verdict, and reports to the server, if there is one, for
// as long as the launch lasts.
func (a *attachment) watch(ctx context.Context) error {
	var relay sync.WaitGroup
	link := a.joinServer(ctx)
	if link != nil {
		relay.Go(func() {
			a.session.Relay(ctx, link, a.launch, func(err error) { a.note("cannot report to the server, and will keep trying: %v", err) })
		})
	}

	s := a.observe(ctx)
	err := errors.Join(a.print(context.WithoutCancel(ctx), s), a.save(context.WithoutCancel(ctx), s))
	if link != nil && ctx.Err() == nil && !a.session.Over() {
		a.note("still reporting to the server; Ctrl-C stops that and leaves the job running")
	}
	relay.Wait()
	if err == nil && (len(s.Stacks.Missing) > 0 || len(a.session.Unreached()) > 0 && a.launch.Size == 0) {
		return ranksMissing
	}
	return err
}

// joinServer returns nil if the verdict is only to be printed.
func (a *attachment) joinServer(ctx context.Context) *uplink.Link {
	if a.launch.Probed {
		a.note("this launch has the probe, so status and stacks know more; nothing is sent to a server")
		return nil
	}
	if a.once {
		return nil
	}
	server, err := endpoint.Resolve(variables(ctx).Get)
	if errors.Is(err, endpoint.ErrNoServer) {
		return nil
	}
	if err != nil {
		a.note("going on without a server: %v", err)
		return nil
	}
	job := a.launch.Job
	job.Cluster = cmp.Or(server.Cluster, job.Cluster, identity.DefaultCluster)
	job.Name, job.StallAfter, job.BusyAfter = a.name(), a.stallAfter, a.stallAfter
	if job.Scheduler == wire.NoScheduler {
		job.Key = rand.Text()
	}
	link := uplink.New(server, wire.Hello{Job: job, Version: version})
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	welcome, err := link.Hello(ctx)
	if err != nil {
		a.note("going on without a server: %v", err)
		return nil
	}
	a.note("watching at %s/jobs/%d", server.URL, welcome.JobID)
	return link
}

func (a *attachment) name() string {
	program, _, _ := strings.Cut(a.launch.Command, " ")
	return cmp.Or(a.launch.Job.Name, filepath.Base(program))
}

// observe waits until every rank has been seen to move, or some have stood still
// for long enough to count.
func (a *attachment) observe(ctx context.Context) attachResult {
	stallAfter := cmp.Or(a.stallAfter, attachStallAfter)
	a.note("sampling, to see which ranks stand still for %s", stallAfter)
	// The margin is for a node that is slow to send its first stacks.
	ctx, cancel := context.WithTimeout(ctx, 2*stallAfter+20*time.Second)
	defer cancel()
	for pause(ctx, attach.Interval/10) && !a.session.Over() {
		nodes := a.session.Nodes()
		if len(nodes) >= len(a.launch.Nodes) && settled(nodes, stallAfter) {
			break
		}
	}
	return a.judge(stallAfter)
}

// settled reports whether more samples are unlikely to change the verdict. A rank
// that stopped moving only lately gets up to as long again to show which it is.
func settled(nodes []attach.Node, stallAfter time.Duration) bool {
	const margin = attach.Interval / 2 // samples come a little early or late
	watched, allMove, undecided := 2*stallAfter+margin, true, false
	for _, node := range nodes {
		if node.Frame.Final || node.Lost(time.Now()) {
			continue
		}
		if node.Frame.Seq < attachSamples {
			return false
		}
		watched = min(watched, node.Watched)
		for _, rank := range node.Frame.Ranks {
			moves := rank.Idle < margin && rank.Phase != wire.Initializing
			allMove = allMove && moves
			undecided = undecided || !moves && rank.Idle < stallAfter+margin
		}
	}
	return allMove || watched >= stallAfter+margin && !undecided || watched >= 2*stallAfter+margin
}

func (a *attachment) judge(stallAfter time.Duration) attachResult {
	now := time.Now()
	launch := diagnose.Launch{Size: a.launch.Size, StartedAt: now.Add(-a.launch.Job.Age - stallAfter)}
	var sampled []stacktree.Node
	var nodes []api.LaunchNode
	for _, node := range a.session.Nodes() {
		roster := node.Roster
		launch.Nodes = append(launch.Nodes, diagnose.Node{
			Name: node.Name, Source: roster.Source, Note: roster.Note, Library: roster.Library, Settings: roster.Settings,
			SampledAt: node.HeardAt, Frame: node.Frame,
		})
		nodes = append(nodes, api.LaunchNode{Name: node.Name, Source: roster.Source, Note: roster.Note, Library: roster.Library, Settings: roster.Settings})
		part := stacktree.Node{Name: node.Name, Ranks: node.Frame.Ranks, Stacks: node.Stacks}
		if node.Lost(now) {
			part.Stacks, part.Silence = nil, wire.StackNodeLost
		}
		sampled = append(sampled, part)
	}
	s := attachResult{Found: a.launch.Ranks.Len(), Size: a.launch.Size, Stacks: stacktree.Merge(a.launch.Size, sampled, now), nodes: nodes}
	launch.Differences = s.Stacks.Differences
	// So short a look cannot show that a stall is for good.
	limits := diagnose.Limits{StallAfter: stallAfter, BusyAfter: stallAfter, HungAfter: 24 * time.Hour}
	limits.Own.StallAfter = true // whoever attaches suspects it already
	s.Verdict, s.states = explain.Verdict(launch, now, limits)
	return s
}

func (a *attachment) print(ctx context.Context, s attachResult) error {
	if a.reportFormat != "" {
		return a.report(s).Write(ctx, a.out, a.reportFormat)
	}
	if a.json {
		return terminal.JSON(a.out, s)
	}
	paragraphs := []string{fmt.Sprintf("%s: %s", s.Verdict.Health, s.Verdict.Summary)}
	// The stacks that it may send the user for are just below.
	if s.Verdict.NextStep != "" && !strings.Contains(s.Verdict.NextStep, "rankwatch stacks") {
		paragraphs = append(paragraphs, "Next: "+s.Verdict.NextStep)
	}
	for _, finding := range s.Verdict.Findings {
		paragraphs = append(paragraphs, "Note: "+finding.Text)
	}
	_, err := io.WriteString(a.out, terminal.Text(strings.Join(paragraphs, "\n"))+"\n\n"+s.Stacks.Text(a.full))
	return err
}

func (a *attachment) report(s attachResult) report.Report {
	job := a.launch.Job
	facts := []report.Fact{{Label: "User", Value: job.User}, {Label: "Found", Value: describeLaunch(a.launch)}}
	if job.SchedulerID != "" {
		facts = append(facts, report.Fact{Label: "Job", Value: fmt.Sprintf("%s %s", job.Scheduler, job.SchedulerID)})
	}
	return report.Report{
		Name: a.name(), Facts: facts, At: s.Stacks.TakenAt, Verdict: s.Verdict, States: s.states, Nodes: s.nodes, Stacks: s.Stacks,
		OutputNote: "The job was launched without rankwatch, so its output was not captured.",
	}
}

func (a *attachment) save(ctx context.Context, s attachResult) error {
	if a.reportFile == "" {
		return nil
	}
	var content bytes.Buffer
	if err := a.report(s).Write(ctx, &content, report.FormatOf(a.reportFile)); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	// It holds the job's unflushed output, which is not for everyone.
	if err := os.WriteFile(a.reportFile, content.Bytes(), 0o600); err != nil {
		return fmt.Errorf("save the report: %w", err)
	}
	a.note("saved the report as %s", a.reportFile)
	return nil
}
