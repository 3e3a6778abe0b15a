package act

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/jobs"
)

// Announce merges a scheduler's record of a job, and returns the job.
func (a *Actor) Announce(ctx context.Context, who auth.Principal, record wire.Record) (api.Job, error) {
	id, err := jobs.Announce(ctx, a.db, record)
	if err != nil {
		return api.Job{}, blameSender(err)
	}
	return a.read.Job(ctx, who, id)
}

// Poller is the server's side of one poller.
type Poller struct {
	actor *Actor
	name  string
}

// Poller returns the one whose name goes into the audit record.
func (a *Actor) Poller(name string) Poller { return Poller{a, name} }

// Report stores a listing, and answers with the policy's orders.
func (p Poller) Report(ctx context.Context, listing wire.Listing) (receipt wire.Receipt, err error) {
	if receipt.Refused, err = jobs.Reconcile(ctx, p.actor.db, listing); err != nil {
		return receipt, blameSender(err)
	}
	if receipt.Actions, err = p.actor.policy.TakeOrders(ctx, p.name, listing); err != nil {
		return receipt, fmt.Errorf("take the orders for %s: %w", listing.Cluster, err)
	}
	return receipt, nil
}

// Settle records what came of an order.
func (p Poller) Settle(ctx context.Context, order int64, outcome wire.Outcome) error {
	return p.actor.policy.Settle(ctx, p.name, order, outcome)
}

func blameSender(err error) error {
	if errors.Is(err, jobs.ErrInvalid) {
		return api.Refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return err
}
