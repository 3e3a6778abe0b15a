package policy

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/store"
)

const maxDetail = 1000

// Desk is where one poller hands in listings and gets its orders.
type Desk struct {
	policy *Policy
	poller string
}

// Desk returns the desk of a poller, whose name goes into the audit record.
func (p *Policy) Desk(poller string) Desk { return Desk{policy: p, poller: poller} }

// Report stores a listing, and answers with the cluster's orders. Each is given
// out once: an order that is lost is not carried out at all.
func (d Desk) Report(ctx context.Context, listing wire.Listing) (receipt wire.Receipt, err error) {
	if receipt.Refused, err = jobs.Reconcile(ctx, d.policy.db, listing); err != nil || d.policy.config.Action == "" {
		return receipt, err
	}
	if receipt.Actions, err = d.take(ctx, listing); err != nil {
		return receipt, fmt.Errorf("take the orders for %s: %w", listing.Cluster, err)
	}
	return receipt, nil
}

func (d Desk) take(ctx context.Context, listing wire.Listing) ([]wire.ActionOrder, error) {
	cases, err := d.policy.cases(ctx)
	if err != nil {
		return nil, err
	}
	var standing []int64
	for _, c := range cases {
		if c.stage != wire.ActionOrdered || c.taken || c.expired || d.policy.objection(c) != "" {
			continue
		}
		// The order may have waited minutes for this poller.
		verdict, err := d.policy.verdict(ctx, c.launchID)
		if err != nil {
			return nil, err
		}
		if d.policy.config.accepts(verdict) {
			standing = append(standing, c.actionID)
		}
	}
	if len(standing) == 0 {
		return nil, nil
	}
	rows, _ := d.policy.db.Query(ctx, `
		UPDATE actions SET ordered_to = $4, ordered_at = now()
		WHERE id = ANY ($1) AND cluster = $2 AND scheduler = $3 AND state = 'ordered' AND ordered_to = ''
		RETURNING id, action, scheduler_id, attempt, owner, started_at`,
		standing, listing.Cluster, listing.Scheduler, d.poller)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[wire.ActionOrder])
}

// Settle records what came of an order. The first report stands.
func (d Desk) Settle(ctx context.Context, order int64, outcome wire.Outcome) error {
	var given bool
	err := d.policy.db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM actions WHERE id = $1 AND ordered_to = $2)`, order, d.poller).Scan(&given)
	if err == nil && !given {
		err = store.ErrNotFound
	}
	if err == nil {
		detail := strings.ReplaceAll(fmt.Sprintf("%.*s", maxDetail, outcome.Detail), "\x00", "")
		err = d.policy.settle(ctx, order, true, outcome.State, strings.ToValidUTF8(detail, "?"))
	}
	if err != nil {
		return fmt.Errorf("settle order %d: %w", order, err)
	}
	return nil
}
