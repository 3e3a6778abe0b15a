package retention

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/stacks"
)

// RemoveOutput deletes what a job wrote, with the parts of it that verdicts, stacks
// and the policy's record quote.
//
// A verdict that is being written meanwhile may bring a copy back, so the sweep does
// this again for a job until it has long ended.
func RemoveOutput(ctx context.Context, db *pgxpool.Pool, jobID int64, why output.Removal) error {
	if err := output.Remove(ctx, db, jobID, why); err != nil {
		return err
	}
	if err := stacks.ForgetUnflushed(ctx, db, jobID); err != nil {
		return err
	}
	// Each commits alone, so as never to hold a row that the judge waits for while waiting for one of its.
	for _, statement := range []string{
		`UPDATE launches SET verdict = without_output(verdict) WHERE job_id = $1 AND verdict <> without_output(verdict)`,
		`UPDATE incidents SET verdict = without_output(verdict) WHERE job_id = $1 AND verdict <> without_output(verdict)`,
		`UPDATE actions SET evidence = without_output(evidence) WHERE job_id = $1 AND evidence <> without_output(evidence)`,
		`UPDATE output_usage SET cleared = true FROM jobs WHERE job_id = $1 AND id = $1 AND ended_at < now() - interval '1 minute'`,
	} {
		if _, err := db.Exec(ctx, statement, jobID); err != nil {
			return fmt.Errorf("delete the copies of job %d's output: %w", jobID, err)
		}
	}
	return nil
}
