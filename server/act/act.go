// Package act makes the changes that people and schedulers ask for. It checks with package
// read that the caller may see a job, and hands the change to the table's writer.
package act

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/policy"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/retention"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// Actor acts on one database.
type Actor struct {
	db     *pgxpool.Pool
	read   *read.Reader
	stacks *stacks.Service
	policy *policy.Policy
}

// New returns an actor.
func New(db *pgxpool.Pool, reader *read.Reader, stacks *stacks.Service, policy *policy.Policy) *Actor {
	return &Actor{db, reader, stacks, policy}
}

func mayChange(who auth.Principal, owner string) error {
	if !who.MayChange(owner) {
		return api.Refuse(http.StatusForbidden, "the lead of an account may read its jobs, and not change them")
	}
	return nil
}

// Acknowledge records that the caller is looking at an incident, and returns it.
func (a *Actor) Acknowledge(ctx context.Context, who auth.Principal, id int64) (api.Incident, error) {
	return a.onIncident(ctx, who, id, func() error { return judge.Acknowledge(ctx, a.db, id, who.Name()) })
}

// Mute keeps an incident out of chat for a while, and returns it.
func (a *Actor) Mute(ctx context.Context, who auth.Principal, id int64, period time.Duration) (api.Incident, error) {
	return a.onIncident(ctx, who, id, func() error { return judge.Mute(ctx, a.db, id, period) })
}

func (a *Actor) onIncident(ctx context.Context, who auth.Principal, id int64, change func() error) (api.Incident, error) {
	incident, err := a.read.Incident(ctx, who, id)
	if err = cmp.Or(err, mayChange(who, incident.User)); err == nil {
		err = change()
	}
	if err != nil {
		return api.Incident{}, err
	}
	return a.read.Incident(ctx, who, id)
}

// DeleteOutput deletes a job's output, and has no more of it stored.
func (a *Actor) DeleteOutput(ctx context.Context, who auth.Principal, jobID int64) error {
	job, err := a.read.Job(ctx, who, jobID)
	if err = cmp.Or(err, mayChange(who, job.User)); err != nil {
		return err
	}
	return retention.RemoveOutput(ctx, a.db, jobID, output.Removal{Cause: output.Request, By: who.Name()})
}

// TakeStacks takes the selected launch's stacks now.
func (a *Actor) TakeStacks(ctx context.Context, who auth.Principal, s *read.Selection) (*stacktree.Tree, error) {
	if err := mayChange(who, s.Job.User); err != nil {
		return nil, err
	}
	if !s.Launched() {
		return nil, api.Refuse(http.StatusConflict, "no rank of job %d has reported; if it runs without rankwatch, use rankwatch attach", s.Job.ID)
	}
	return a.stacks.Take(ctx, s.Launch.ID)
}

// Announce merges a scheduler's record of a job, and returns the job.
func (a *Actor) Announce(ctx context.Context, who auth.Principal, record wire.Record) (api.Job, error) {
	id, err := jobs.Announce(ctx, a.db, record)
	if err != nil {
		return api.Job{}, jobs.Blame(err, http.StatusUnprocessableEntity)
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
		return receipt, jobs.Blame(err, http.StatusUnprocessableEntity)
	}
	if receipt.AddressesWanted, err = jobs.AddressesWanted(ctx, p.actor.db, listing); err != nil {
		return receipt, err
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
