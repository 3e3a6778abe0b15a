package web

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

const nodesShown = 200

func (p *Pages) nodes(ctx context.Context) (templ.Component, error) {
	choice := cmp.Or(param(ctx, "days"), "30")
	if err := oneOf("days", choice, "1", "7", "30", "365"); err != nil {
		return nil, err
	}
	days, _ := strconv.Atoi(choice) // checked above
	since := time.Now().AddDate(0, 0, -days)
	nodes, _, err := p.read.SuspectNodes(ctx, auth.From(ctx), since, read.JobFilter{}, read.Page{Limit: nodesShown})
	return nodesPage(nodes, days), err
}
