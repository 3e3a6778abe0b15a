package read

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/efficiency"
)

// Compare sets the launch beside the one that a query names. With no job in that, it is the last earlier run of
// the same user and program that the caller may see.
func (s *Selection) Compare(ctx context.Context, with Query) (c api.Comparison, err error) {
	c = api.Comparison{JobID: s.Job.ID, LaunchID: s.Launch.ID, Rows: []api.Difference{}}
	if !s.Launched() {
		return c, nil
	}
	if with.JobID == 0 {
		if with, err = s.earlierRun(ctx); err != nil || with.JobID == 0 {
			return c, err
		}
	}
	other, err := s.reader.Select(ctx, s.who, with)
	if err != nil {
		return c, err
	}
	if !other.Launched() {
		return c, notFound("a launch of job %d", with.JobID)
	}
	a, err1 := s.run(ctx)
	b, err2 := other.run(ctx)
	c.Other = &api.OtherRun{JobID: other.Job.ID, LaunchID: other.Launch.ID, Name: other.Job.Name, StartedAt: other.Launch.StartedAt}
	c.Rows = efficiency.Compare(a, b)
	return c, cmp.Or(err1, err2)
}

// earlierRun passes over those that were too short to be summed up, if it can. A launch that has not
// started MPI has no program, and goes by its command among the user's last jobs.
func (s *Selection) earlierRun(ctx context.Context) (Query, error) {
	where := JobFilter{User: s.Job.User}.conditions(s.who)
	where.args["launch"], where.args["job"] = s.Launch.ID, s.Job.ID
	found, err := query[struct{ JobID, LaunchID int64 }](ctx, s.reader, "a program's earlier runs", `
		WITH own AS (SELECT program, command FROM launches WHERE id = @launch)
		SELECT job_id, id AS launch_id FROM (
			(SELECT * FROM launches WHERE program = (SELECT program FROM own) AND id < @launch
			    AND EXISTS (SELECT FROM jobs `+where.String()+` AND id = job_id) ORDER BY id DESC LIMIT 50)
			UNION ALL
			(SELECT * FROM launches WHERE (SELECT program IS NULL FROM own) AND command = (SELECT command FROM own) AND id + 0 < @launch
			    AND job_id IN (SELECT id FROM jobs `+where.String()+` AND id <= @job ORDER BY id DESC LIMIT 200))) earlier
		WHERE NOT withdrawn
		ORDER BY verdict ? 'efficiency' IS TRUE DESC, ended_at IS NOT NULL DESC, id DESC LIMIT 1`, where.args)
	if len(found) == 0 {
		return Query{}, err
	}
	return Query{JobID: found[0].JobID, LaunchID: found[0].LaunchID}, nil
}

func (s *Selection) run(ctx context.Context) (run efficiency.Run, err error) {
	run.Launch = s.Launch
	if run.Nodes, err = s.Nodes(ctx); err != nil {
		return run, err
	}
	err = s.reader.db.QueryRow(ctx, `SELECT coalesce(verdict - '{groups,waiting}'::text[], '{}') FROM launches WHERE id = $1`, s.Launch.ID).Scan(&run.Verdict)
	if err != nil {
		return run, fmt.Errorf("read the summary of launch %d: %w", s.Launch.ID, err)
	}
	return run, nil
}
