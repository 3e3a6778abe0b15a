package policy

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
)

const maxDetail = 1000

// TakeOrders hands a poller the orders for the cluster that it has listed. Each is given
// out once: an order that is lost is not carried out at all.
func (p *Policy) TakeOrders(ctx context.Context, poller string, listing wire.Listing) ([]wire.ActionOrder, error) {
	if p.config.Action == "" {
		return nil, nil
	}
	candidates, err := p.candidates(ctx)
	if err != nil {
		return nil, err
	}
	var valid []int64
	for _, c := range candidates {
		if c.stage != wire.ActionOrdered || c.taken || c.expired || p.objection(c) != "" {
			continue
		}
		// The order may have waited minutes for this poller.
		verdict, err := p.verdict(ctx, c.launchID)
		if err != nil {
			return nil, err
		}
		if p.config.accepts(verdict) {
			valid = append(valid, c.actionID)
		}
	}
	if len(valid) == 0 {
		return nil, nil
	}
	rows, _ := p.db.Query(ctx, `
		UPDATE actions SET ordered_to = $4, ordered_at = now()
		WHERE id = ANY ($1) AND cluster = $2 AND scheduler = $3 AND state = 'ordered' AND ordered_to = ''
		RETURNING id, action, scheduler_id, attempt, owner, started_at`,
		valid, listing.Cluster, listing.Scheduler, poller)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[wire.ActionOrder])
}

// Settle records what came of an order. The first report stands.
func (p *Policy) Settle(ctx context.Context, poller string, order int64, outcome wire.Outcome) error {
	var given bool
	err := p.db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM actions WHERE id = $1 AND ordered_to = $2)`, order, poller).Scan(&given)
	if err == nil && !given {
		err = problem.ErrNotFound
	}
	if err == nil {
		err = p.settle(ctx, order, true, outcome.State, wire.CutText(outcome.Detail, maxDetail))
	}
	if err != nil {
		return fmt.Errorf("settle order %d: %w", order, err)
	}
	return nil
}

// ForgetOutput takes a job's own lines out of the evidence for the actions on it.
func ForgetOutput(ctx context.Context, q postgres.Querier, jobID int64) error {
	_, err := q.Exec(ctx, `UPDATE actions SET evidence = without_output(evidence) WHERE job_id = $1 AND evidence <> without_output(evidence)`, jobID)
	return err
}
