package read

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/suspects"
)

// SuspectNodes returns the nodes that had trouble in the filter's jobs and period, the most suspect first.
func (r *Reader) SuspectNodes(ctx context.Context, who auth.Principal, filter JobFilter, page Page) (nodes []api.SuspectNode, more bool, err error) {
	records, err := r.rankNodes(ctx, who, filter)
	records = records[min(max(page.Offset, 0), len(records)):]
	nodes = []api.SuspectNode{}
	for _, record := range records[:min(len(records), page.size())] {
		nodes = append(nodes, record.SuspectNode)
	}
	return nodes, len(records) > page.size(), err
}

// hostName matches what can name only one host to a scheduler, and is safe in a shell. A job's owner can report any name.
var hostName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

// Node returns what SuspectNodes counts against a node of the filter's cluster, even if that is empty.
func (r *Reader) Node(ctx context.Context, who auth.Principal, name string, filter JobFilter) (api.NodeRecord, error) {
	where := visibleTo(who, "j.id")
	where.add("j.cluster = @cluster AND n.node = @node", pgx.NamedArgs{"cluster": filter.Cluster, "node": name})
	found, err := query[struct{ Scheduler wire.Scheduler }](ctx, r, "a node", `
		SELECT j.scheduler FROM launch_nodes n JOIN launches l ON l.id = n.launch_id JOIN jobs j ON j.id = l.job_id
		`+where.String()+` ORDER BY j.confirmed_at IS NULL, j.scheduler = 'none', n.id DESC LIMIT 1`, where.args)
	last, err := first(found, err, "node %q of cluster %q", name, filter.Cluster)
	if err != nil {
		return api.NodeRecord{}, err
	}
	records, err := r.rankNodes(ctx, who, filter)
	record := api.NodeRecord{SuspectNode: api.SuspectNode{Cluster: filter.Cluster, Name: name, Chance: 1, Confidence: api.Low}, Events: []api.NodeEvent{}}
	if i := slices.IndexFunc(records, func(n api.NodeRecord) bool { return n.Cluster == filter.Cluster && n.Name == name }); i >= 0 {
		record = records[i]
	} else if err == nil {
		ran := filter.conditions(who)
		ran.add("cluster = @cluster AND id IN (SELECT l.job_id FROM launch_nodes n JOIN launches l ON l.id = n.launch_id WHERE n.node = @node)", where.args)
		err = r.db.QueryRow(ctx, "SELECT count(*) FROM jobs "+ran.String(), ran.args).Scan(&record.JobsRun)
	}
	if drain := all.Info(last.Scheduler).Drain; drain != "" && hostName.MatchString(name) && name != "all" {
		record.Drain = fmt.Sprintf(drain, name)
	}
	return record, err
}

func (r *Reader) rankNodes(ctx context.Context, who auth.Principal, filter JobFilter) ([]api.NodeRecord, error) {
	ofJobs := filter.conditions(who)
	jobs := "(SELECT *, floor(date_part('epoch', coalesce(started_at, created_at)) / 86400)::integer AS day FROM jobs " + ofJobs.String() + ") j"
	where := &conditions{args: ofJobs.args}
	where.add("m.reason = ANY (@troubles)", pgx.NamedArgs{"troubles": api.NodeTroubles()})
	filter.Period.add(where, "m.at", "m.at")
	marks, err := query[suspects.Mark](ctx, r, "nodes' troubles", `
		SELECT j.cluster, m.node AS name, m.at, m.reason AS trouble, m.detail, m.job_id, coalesce(m.launch_id, 0) AS launch_id,
		       j.name AS job_name, j.owner AS user, j.day
		FROM node_marks m JOIN `+jobs+` ON j.id = m.job_id `+where.String()+` ORDER BY m.at DESC, m.job_id DESC`, where.args)
	if len(marks) == 0 {
		return nil, err
	}
	// A plan made for no period in particular would read a year for a day.
	uses, usesErr := query[suspects.Use](ctx, r, "nodes' jobs", `
		WITH days AS (
			SELECT cluster, node, owner, count(*) AS jobs FROM (
				SELECT DISTINCT j.id, j.cluster, j.owner, j.day, n.node
				FROM `+jobs+` JOIN launches l ON l.job_id = j.id JOIN launch_nodes n ON n.launch_id = l.id) ran
			GROUP BY cluster, node, owner, day
		), uses AS (SELECT cluster, node, owner, sum(jobs)::bigint AS jobs, count(*) AS days FROM days GROUP BY 1, 2, 3)
		SELECT cluster, node AS name, owner AS user, jobs, days, of_user, of_cluster, nodes_in_cluster FROM uses
		JOIN (SELECT cluster, owner, sum(jobs)::bigint AS of_user FROM uses GROUP BY 1, 2) users USING (cluster, owner)
		JOIN (SELECT cluster, sum(jobs)::bigint AS of_cluster, count(DISTINCT node) AS nodes_in_cluster FROM uses GROUP BY 1) clusters USING (cluster)
		WHERE node IN (SELECT m.node FROM node_marks m `+where.String()+`)`, pgx.QueryExecModeCacheDescribe, where.args)
	return suspects.Rank(marks, uses), cmp.Or(err, usesErr)
}
