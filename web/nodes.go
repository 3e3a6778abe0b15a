package web

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const nodesShown = 200

// nodeFilter picks the jobs that nodes are judged by.
func nodeFilter(ctx context.Context) (read.JobFilter, error) {
	choice := cmp.Or(param(ctx, "days"), "30")
	days, _ := strconv.Atoi(choice) // checked below
	filter := read.JobFilter{Cluster: param(ctx, "cluster"), Period: read.Period{Since: time.Now().AddDate(0, 0, -days)}}
	return filter, oneOf("days", choice, "1", "7", "30", "365")
}

func (p *Pages) nodes(ctx context.Context) (templ.Component, error) {
	filter, err := nodeFilter(ctx)
	if err != nil {
		return nil, err
	}
	nodes, more, err := p.read.SuspectNodes(ctx, auth.From(ctx), filter, read.Page{Limit: nodesShown})
	return nodesPage(nodes, more), err
}

func (p *Pages) node(ctx context.Context) (templ.Component, error) {
	filter, err := nodeFilter(ctx)
	if err != nil {
		return nil, err
	}
	name, _ := url.PathUnescape(chi.URLParamFromCtx(ctx, "name")) // then it names no node
	record, err := p.read.Node(ctx, auth.From(ctx), name, filter)
	return nodePage(record), err
}

func nodeLink(ctx context.Context, node api.SuspectNode) string {
	return link(ctx, "/nodes/"+url.PathEscape(node.Name), "cluster", node.Cluster, "days", param(ctx, "days"))
}

func launchLink(ctx context.Context, jobID, launchID int64) string {
	return link(ctx, jobPath(jobID), "launch", idText(launchID))
}

func troubleWord(trouble api.NodeTrouble) string {
	return map[api.NodeTrouble]string{api.NodeLost: "Lost", api.NodeInKernel: "Stuck in the kernel", api.NodeSlow: "Slow", api.NodeCrash: "Crash"}[trouble]
}

// suspicion says how sure it is that the node is at fault, and gives the tone for that.
func suspicion(node api.SuspectNode) (words, tone string) {
	switch {
	case node.Jobs == 0:
		return "Nothing is counted against it", "tone-ok"
	case node.Confidence == api.High:
		return "Very likely at fault", "tone-hung"
	case node.Confidence == api.Medium:
		return "Likely at fault", "tone-stalled"
	}
	return "Could be chance", "tone-unknown"
}

func nodeSummary(node api.SuspectNode) string {
	if node.Jobs == 0 {
		return fmt.Sprintf("It ran %s in this time, with no trouble that points to the node.", parts.Count(node.JobsRun, "watched job"))
	}
	text := fmt.Sprintf("It had trouble in %s of its %s, of %s. ", parts.Number(node.Jobs), parts.Count(node.JobsRun, "watched job"), parts.Count(node.Users, "user"))
	const odds = "If all of the cluster's nodes were alike, one would look this bad "
	switch {
	case node.Chance < 0.001:
		return text + odds + "less than once in 1,000 such periods."
	case node.Chance < 0.5:
		return text + odds + fmt.Sprintf("about once in %.0f such periods.", 1/node.Chance)
	}
	return text + "That is too little to tell it from the cluster's other nodes."
}
