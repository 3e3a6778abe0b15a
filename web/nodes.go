package web

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

const nodesShown = 200

func (p *Pages) nodes(w http.ResponseWriter, r *http.Request) error {
	choice := cmp.Or(param(r.Context(), "days"), "30")
	if err := oneOf("days", choice, []string{"1", "7", "30", "365"}); err != nil {
		return err
	}
	days, _ := strconv.Atoi(choice) // checked above
	since := time.Now().AddDate(0, 0, -days)
	nodes, _, err := p.read.SuspectNodes(r.Context(), auth.From(r.Context()), since, read.JobFilter{}, read.Page{Limit: nodesShown})
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, nodesPage(nodes, days))
}

func mostJobs(nodes []api.SuspectNode) (most int) {
	for _, node := range nodes {
		most = max(most, node.Jobs)
	}
	return most
}
