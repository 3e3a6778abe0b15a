package output

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// Cause is why a job's output was removed.
type Cause string

// The causes.
const (
	Age     Cause = "age"
	Space   Cause = "space"
	Request Cause = "request" // what the job goes on to write is not stored either
)

// Removal is the record of a job's output having been removed.
type Removal struct {
	Cause Cause
	By    string // who asked
}

// Remove deletes all of a job's output, in steps that hold no lock for long. The
// first removal stays on record, unless it is asked for later.
func Remove(ctx context.Context, db *pgxpool.Pool, jobID int64, why Removal) error {
	_, err := db.Exec(ctx, `
		INSERT INTO output_usage AS u (job_id, expired, removed_for, removed_by) VALUES ($1, true, $2, $3)
		ON CONFLICT (job_id) DO UPDATE SET expired = true, removed_for = $2, removed_by = $3
		WHERE NOT u.expired OR $2 = 'request' AND u.removed_for <> 'request'`, jobID, why.Cause, why.By)
	for deleted := deleteStep; err == nil && deleted == deleteStep; {
		err = postgres.Indexed(`
			WITH deleted AS (
				DELETE FROM output WHERE job_id = $1 AND id = ANY(ARRAY(SELECT id FROM output WHERE job_id = $1 ORDER BY id LIMIT $2))
				RETURNING length(data) + $3 AS cost
			), counted AS (
				UPDATE output_usage SET trimmed = 0, bytes = bytes - (SELECT coalesce(sum(cost), 0) FROM deleted) WHERE job_id = $1
			)
			SELECT count(*) FROM deleted`, jobID, deleteStep, rowOverhead).Scan(ctx, db, &deleted)
	}
	if err != nil {
		return fmt.Errorf("delete the output of job %d: %w", jobID, err)
	}
	return nil
}

// Removed says, in a sentence, why a job's output was removed. It is empty if it was not.
func Removed(ctx context.Context, q postgres.Querier, jobID int64) (string, error) {
	var why Removal
	err := q.QueryRow(ctx, `SELECT removed_for, removed_by FROM output_usage WHERE job_id = $1 AND expired`, jobID).Scan(&why.Cause, &why.By)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("read whether the output of job %d is kept: %w", jobID, err)
	case why.Cause == Age:
		return "This job's output was deleted because of its age.", nil
	case why.Cause == Space:
		return "This job's output was deleted early: the server was short of room, and its owner was using the most.", nil
	case why.Cause == Request:
		return "This job's output was deleted by " + why.By + ", and no more of it is stored.", nil
	default:
		return "This job's output was deleted, for its age or for lack of room.", nil
	}
}

// UnlessRemoved is SQL for a verdict, less the lines that it quotes if its job's output has been removed.
func UnlessRemoved(verdict, jobID string) string {
	return fmt.Sprintf(`CASE WHEN EXISTS (SELECT FROM output_usage u WHERE u.job_id = %s AND u.expired)
		THEN without_output(%[2]s) ELSE %[2]s::jsonb END`, jobID, verdict)
}

// MarkCleared notes that no copy of a job's output is left, if the job ended too long ago for one to come.
func MarkCleared(ctx context.Context, q postgres.Querier, jobID int64) error {
	_, err := q.Exec(ctx, `UPDATE output_usage SET cleared = true FROM jobs WHERE job_id = $1 AND id = $1 AND ended_at < now() - interval '1 minute'`, jobID)
	return err
}
