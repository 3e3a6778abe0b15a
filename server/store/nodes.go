package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// SuspectNode is a host that has stood out in jobs. The counts are of jobs.
type SuspectNode struct {
	Cluster   string `json:"cluster"`
	Name      string `json:"name"`
	Jobs      int    `json:"jobs"`
	Culprit   int    `json:"culprit"`
	Straggler int    `json:"straggler"`
	Lost      int    `json:"lost"`
	// Users tells a bad node, which hits many, from one person's bug.
	Users     int       `json:"users"`
	LastAt    time.Time `json:"last_at"`
	LastJobID int64     `json:"last_job_id"`
}

// SuspectNodes returns the hosts that stood out since a time in the jobs that
// pass the filter, the most suspect first. It pages by the filter's Limit and Offset.
func SuspectNodes(ctx context.Context, q postgres.Querier, since time.Time, filter JobFilter) ([]SuspectNode, error) {
	where := filter.conditions()
	where.args["since"] = since
	rows, _ := q.Query(ctx, fmt.Sprintf(`
		SELECT j.cluster, m.node, count(DISTINCT m.job_id) AS jobs,
		       count(*) FILTER (WHERE m.reason = 'culprit'), count(*) FILTER (WHERE m.reason = 'straggler'),
		       count(*) FILTER (WHERE m.reason = 'lost'), count(DISTINCT j.owner) AS users, max(m.at), max(m.job_id)
		FROM node_marks m JOIN (SELECT * FROM jobs %s) j ON j.id = m.job_id
		WHERE m.at >= @since
		GROUP BY j.cluster, m.node ORDER BY users DESC, jobs DESC, m.node, j.cluster
		LIMIT %d OFFSET %d`, where, pageSize(filter.Limit), max(filter.Offset, 0)), where.args)
	nodes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[SuspectNode])
	return nodes, describe(err, "suspect nodes")
}
