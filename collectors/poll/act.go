package poll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func (p *Poller) obey(ctx context.Context, order wire.ActionOrder) error {
	outcome := p.act(ctx, order)
	p.log.Info("policy", "action", order.Action, "job", order.SchedulerID, "user", order.User,
		"outcome", outcome.State, "detail", outcome.Detail)

	// The audit record needs the outcome even if the poller is being stopped.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := p.server.Settle(ctx, order.ID, outcome); err != nil {
		return fmt.Errorf("report on the order to %s job %s: %w", order.Action, order.SchedulerID, err)
	}
	return nil
}

// act looks again first, because the commands take only an id, and that may
// have passed to another run since the listing.
func (p *Poller) act(ctx context.Context, order wire.ActionOrder) wire.Outcome {
	jobs, err := p.scheduler.Jobs(ctx)
	if err != nil {
		return wire.Outcome{State: wire.ActionFailed, Detail: err.Error()}
	}
	job, objection := target(order, jobs)
	if objection != "" {
		return wire.Outcome{State: wire.ActionRefused, Detail: objection}
	}
	if err := p.scheduler.Act(ctx, order.Action, job); err != nil {
		return wire.Outcome{State: wire.ActionFailed, Detail: err.Error()}
	}
	return wire.Outcome{State: wire.ActionDone}
}

// target finds the run that an order is for, or says why it must be left alone.
func target(order wire.ActionOrder, jobs []wire.Record) (job wire.Record, objection string) {
	i := slices.IndexFunc(jobs, func(job wire.Record) bool { return job.SchedulerID == order.SchedulerID })
	if i < 0 {
		return job, "the scheduler no longer lists it"
	}
	switch job = jobs[i]; {
	case job.User != order.User:
		return job, "the id is now another user's"
	case job.Attempt != order.Attempt || !job.StartedAt.Equal(order.StartedAt):
		return job, "the id is now a later run's"
	case job.State != wire.Running:
		return job, "it is " + string(job.State)
	}
	return job, ""
}
