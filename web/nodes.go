package web

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/server/store"
)

const nodesShown = 200

func (p *Pages) nodes(w http.ResponseWriter, r *http.Request) error {
	choice := cmp.Or(param(r.Context(), "days"), "30")
	if err := oneOf("days", choice, []string{"1", "7", "30", "365"}); err != nil {
		return err
	}
	days, _ := strconv.Atoi(choice) // checked above
	nodes, err := store.SuspectNodes(r.Context(), p.db, time.Now().AddDate(0, 0, -days), store.JobFilter{Limit: nodesShown})
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, nodesPage(nodes, days))
}

func mostJobs(nodes []store.SuspectNode) (most int) {
	for _, node := range nodes {
		most = max(most, node.Jobs)
	}
	return most
}
