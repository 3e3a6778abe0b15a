package retention

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/policy"
	"github.com/rankwatch/rankwatch/server/postgres"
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
	// Each commits alone, so as never to hold a row that the judge waits for while waiting for one of its.
	for _, step := range []func(context.Context, postgres.Querier, int64) error{
		stacks.ForgetUnflushed, jobs.ForgetOutput, judge.ForgetOutput, policy.ForgetOutput, output.MarkCleared,
	} {
		if err := step(ctx, db, jobID); err != nil {
			return fmt.Errorf("delete the copies of job %d's output: %w", jobID, err)
		}
	}
	return nil
}
