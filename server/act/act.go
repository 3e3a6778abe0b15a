// Package act makes the changes that people and schedulers ask for. It checks with package
// read that the caller may see a job, and hands the change to the table's writer.
package act

import (
	"context"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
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

// Acknowledge records that the caller is looking at an incident, and returns it.
func (a *Actor) Acknowledge(ctx context.Context, who auth.Principal, id int64) (api.Incident, error) {
	return a.onIncident(ctx, who, id, func() error { return judge.Acknowledge(ctx, a.db, id, who.Name()) })
}

// Mute keeps an incident out of chat for a while, and returns it.
func (a *Actor) Mute(ctx context.Context, who auth.Principal, id int64, period time.Duration) (api.Incident, error) {
	return a.onIncident(ctx, who, id, func() error { return judge.Mute(ctx, a.db, id, period) })
}

func (a *Actor) onIncident(ctx context.Context, who auth.Principal, id int64, change func() error) (api.Incident, error) {
	_, err := a.read.Incident(ctx, who, id)
	if err == nil {
		err = change()
	}
	if err != nil {
		return api.Incident{}, err
	}
	return a.read.Incident(ctx, who, id)
}

// DeleteOutput deletes a job's output, and has no more of it stored.
func (a *Actor) DeleteOutput(ctx context.Context, who auth.Principal, jobID int64) error {
	if _, err := a.read.Job(ctx, who, jobID); err != nil {
		return err
	}
	return retention.RemoveOutput(ctx, a.db, jobID, output.Removal{Cause: output.Request, By: who.Name()})
}

// TakeStacks takes the selected launch's stacks now.
func (a *Actor) TakeStacks(ctx context.Context, s *read.Selection) (*stacktree.Tree, error) {
	if !s.Launched() {
		return nil, api.Refuse(http.StatusConflict, "no rank of job %d has reported; if it runs without rankwatch, use rankwatch attach", s.Job.ID)
	}
	return a.stacks.Take(ctx, s.Launch.ID)
}
