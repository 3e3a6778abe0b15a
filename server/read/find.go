package read

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/jobs"
)

// bySchedulerID selects, of the jobs that pass some conditions, the one that each
// scheduler's id means. Anyone can claim an id, so a claim is passed over where the
// scheduler has reported another user's job under it. Ids are used again, so of the
// rest one that has not ended wins, then a confirmed one, then the newest.
func bySchedulerID(where *conditions) string {
	return `
		WITH fitting AS (SELECT * FROM jobs ` + where.String() + `),
		     vouched AS (SELECT DISTINCT ON (scheduler_id) scheduler_id, owner FROM fitting WHERE NOT ` + jobs.MereClaim + ` ORDER BY scheduler_id, id DESC)
		SELECT DISTINCT ON (f.scheduler_id) f.* FROM fitting f LEFT JOIN vouched v USING (scheduler_id)
		WHERE NOT ` + jobs.MereClaim + ` OR coalesce(v.owner = f.owner, true)
		ORDER BY f.scheduler_id, f.ended_at IS NULL DESC, f.confirmed_at IS NOT NULL DESC, f.id DESC`
}

// FindJobs returns the job that each of the filter's SchedulerIDs means.
func (r *Reader) FindJobs(ctx context.Context, who auth.Principal, filter JobFilter) ([]api.Job, error) {
	where := filter.conditions(who)
	found, err := query[api.Job](ctx, r, "jobs", fmt.Sprintf(selectJobs, bySchedulerID(where)), where.args)
	return completed(found), err
}

// FindJob returns the job that a person means by ref, among those that pass the
// filter: rankwatch's id or the scheduler's. If both fit, a job that has not
// ended wins, and then the scheduler's id.
// A ref such as "id:12", "slurm:12" or "sge:12" fits only that kind of id.
func (r *Reader) FindJob(ctx context.Context, who auth.Principal, ref string, filter JobFilter) (api.Job, error) {
	kind, number, named := strings.Cut(ref, ":")
	if !named {
		kind, number = "", ref
	}
	id, _ := strconv.ParseInt(number, 10, 64) // 0, which no job has, if it is not a number
	own, theirs := filter.conditions(who), filter.conditions(who)
	own.add("id = @own_id AND @kind IN ('', 'id')", nil)
	theirs.add("scheduler_id = @ref AND @ref <> '' AND @kind IN ('', scheduler)", pgx.NamedArgs{"own_id": id, "ref": number, "kind": kind})
	inner := `SELECT * FROM ((` + bySchedulerID(theirs) + `) UNION ALL SELECT * FROM jobs ` + own.String() + `) found
		ORDER BY ended_at IS NULL DESC, scheduler_id = @ref DESC, confirmed_at IS NOT NULL DESC, id DESC LIMIT 1`
	found, err := query[api.Job](ctx, r, "a job", fmt.Sprintf(selectJobs, inner), theirs.args)
	return first(completed(found), err, "job %q", ref)
}
