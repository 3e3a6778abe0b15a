package jobs

import (
	"context"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// ForgetOutput takes a job's own lines out of its launches' verdicts.
func ForgetOutput(ctx context.Context, q postgres.Querier, jobID int64) error {
	_, err := q.Exec(ctx, `UPDATE launches SET verdict = without_output(verdict) WHERE job_id = $1 AND verdict <> without_output(verdict)`, jobID)
	return err
}

// ForgetRanks deletes where a launch's ranks ran.
func ForgetRanks(ctx context.Context, q postgres.Querier, launchID int64) error {
	_, err := q.Exec(ctx, `DELETE FROM ranks WHERE launch_id = $1`, launchID)
	return err
}

// Delete deletes a job, and all that constraints take along.
func Delete(ctx context.Context, q postgres.Querier, jobID int64) error {
	_, err := q.Exec(ctx, `DELETE FROM jobs WHERE id = $1`, jobID)
	return err
}
