package read

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

// inPeriod is the part of an amount that falls in the period, if it is spread evenly between two times.
func inPeriod(amount, from, until string) string {
	return fmt.Sprintf(`CASE WHEN %[1]s = 0 OR %[2]s >= @from AND %[3]s <= @to THEN %[1]s
		ELSE %[1]s * greatest(date_part('epoch', least(%[3]s, @to) - greatest(%[2]s, @from)), 0) / nullif(date_part('epoch', %[3]s - %[2]s), 0) END`,
		amount, from, until)
}

// sumUsage is run apart on the two kinds of rows, so that Postgres can share out the stored ones among its workers.
var sumUsage = `
	SELECT %[1]s AS key, count(*) AS pieces, count(*) FILTER (WHERE is_first OR began_at <= @from) AS jobs,
	       sum(` + inPeriod("used", "began_at", "ended_at") + `) AS used,
	       sum(` + inPeriod("wasted", "held_from", "held_until") + `) FILTER (WHERE wasted > 0) AS wasted,
	       sum(saved) FILTER (WHERE saved > 0 AND ended_at <= @to) AS saved,
	       count(*) FILTER (WHERE hung) AS hangs, count(*) FILTER (WHERE crashed) AS crashes
	FROM %[2]s %[3]s GROUP BY 1`

// Usage adds up the jobs of the filter's user, account, cluster, partition, program and period, by one of api.UsageKeys.
func (r *Reader) Usage(ctx context.Context, who auth.Principal, by string, filter JobFilter) (api.Usage, error) {
	if !slices.Contains(api.UsageKeys(), by) {
		return api.Usage{}, api.Refuse(http.StatusUnprocessableEntity, "by must be one of %s, not %q", strings.Join(api.UsageKeys(), ", "), by)
	}
	where := filter.scope(who, "job_id")
	addUnlessZero(where, "program = @program", "program", filter.Program)
	filter.Period.add(where, "began_at", "ended_at")
	from := pgtype.Timestamptz{Time: filter.Period.Since, Valid: true}
	to := pgtype.Timestamptz{Time: filter.Period.Until, Valid: true}
	if to.Time.IsZero() {
		to.InfinityModifier = pgtype.Infinity
	}
	where.args["from"], where.args["to"] = from, to
	key := strings.Replace(by, "user", "owner", 1)
	type row struct {
		api.UsageRow
		Pieces int
	}
	rows, err := query[row](ctx, r, "usage", `
		SELECT key, sum(pieces)::bigint AS pieces, sum(jobs)::bigint AS jobs, coalesce(sum(used), 0) AS core_hours,
		       least(coalesce(sum(wasted), 0), sum(used)) AS wasted_core_hours, coalesce(sum(saved), 0) AS saved_core_hours,
		       sum(hangs)::bigint AS hangs, sum(crashes)::bigint AS crashes
		FROM (`+fmt.Sprintf(sumUsage, key, "usage", where)+` UNION ALL `+fmt.Sprintf(sumUsage, key, "open_usage", where)+`) sums
		GROUP BY key ORDER BY key`, pgx.QueryExecModeCacheDescribe, where.args)
	usage := api.Usage{By: by, Rows: make([]api.UsageRow, len(rows))}
	for i, row := range rows {
		t := &usage.Total
		t.Jobs, t.Hangs, t.Crashes = t.Jobs+row.Jobs, t.Hangs+row.Hangs, t.Crashes+row.Crashes
		t.CoreHours, t.WastedCoreHours, t.SavedCoreHours = t.CoreHours+row.CoreHours, t.WastedCoreHours+row.WastedCoreHours, t.SavedCoreHours+row.SavedCoreHours
		if usage.Rows[i] = row.UsageRow; by == "month" { // a job is in each month that it ran in
			usage.Rows[i].Jobs = row.Pieces
		}
	}
	if by != "month" {
		slices.SortStableFunc(usage.Rows, func(a, b api.UsageRow) int { return cmp.Compare(b.CoreHours, a.CoreHours) })
	}
	return usage, err
}
