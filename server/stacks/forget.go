package stacks

import (
	"context"
	"encoding/json"

	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// ForgetUnflushed takes what a job has written out of its kept trees.
func ForgetUnflushed(ctx context.Context, q postgres.Querier, jobID int64) error {
	return postgres.ForEachID(ctx, q, func(id int64) error { return forgetIn(ctx, q, id) }, `
		SELECT r.id FROM launches l JOIN stack_requests r ON r.launch_id = l.id
		WHERE l.job_id = $1 AND position('"unflushed":' IN r.tree) > 0`, jobID)
}

func forgetIn(ctx context.Context, q postgres.Querier, requestID int64) error {
	tree, err := readJSON[*stacktree.Tree](ctx, q, `SELECT tree FROM stack_requests WHERE id = $1`, requestID)
	if err != nil || tree == nil {
		return err
	}
	tree.Unflushed = nil
	whole, err := json.Marshal(tree)
	if err == nil {
		_, err = q.Exec(ctx, `UPDATE stack_requests SET tree = $2 WHERE id = $1`, requestID, whole)
	}
	return err
}
