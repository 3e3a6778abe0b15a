package rest

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/policy"
	"github.com/rankwatch/rankwatch/server/store"
)

const (
	maxRecordBytes  = 8 << 20  // a job on 100,000 nodes
	maxListingBytes = 96 << 20 // about 300,000 jobs
	listingTimeout  = time.Minute
)

// schedulerRoutes are the operations that need the policy.
type schedulerRoutes struct {
	*API
	policy *policy.Policy
}

func (s *API) mountScheduler(p *policy.Policy) {
	const tag = "Schedulers"
	routes := schedulerRoutes{s, p}

	announce := operation(http.MethodPost, tag, "announce-job", "/scheduler/jobs", "Announce a job's start or end",
		"Safe to repeat and to send out of order. It merges with what collectors report, before or after, if owner and start "+
			"time match. Fields left out keep their values; a start or an end with no time happened now.")
	announce.MaxBodyBytes = maxRecordBytes
	register(s, auth.Announce, announce, routes.announce)

	report := operation(http.MethodPost, tag, "report-listing", "/scheduler/listings", "Report all of a cluster's jobs",
		"What `rankwatch poll` sends. Jobs that the scheduler once knew, and that are not listed, end. "+
			"The answer has the policy's orders, each once.")
	report.MaxBodyBytes, report.BodyReadTimeout = maxListingBytes, listingTimeout
	report.SkipValidateBody = true // each record is checked apart, so that a bad one holds no other up
	register(s, auth.Announce, report, routes.report)

	register(s, auth.Announce, operation(http.MethodPost, tag, "settle-action", "/scheduler/actions/{id}", "Say what came of an order",
		"Only for the poller that was given the order. The first report stands."), routes.settle)
	register(s, auth.ReadJobs, get(tag, "list-actions", "/actions", "List the policy's actions",
		"The audit record of warnings, cancellations and requeues, with the evidence. Newest first."), routes.listActions)
}

func (s schedulerRoutes) announce(ctx context.Context, in *struct{ Body wire.Record }) (*reply[store.Job], error) {
	id, err := jobs.Announce(ctx, s.db, in.Body)
	if err != nil {
		return nil, blameSender(err)
	}
	return answer(store.GetJob(ctx, s.db, id))
}

func (s schedulerRoutes) desk(ctx context.Context) policy.Desk {
	return s.policy.Desk(auth.From(ctx).Name())
}

func (s schedulerRoutes) report(ctx context.Context, in *struct{ Body wire.Listing }) (*reply[wire.Receipt], error) {
	receipt, err := s.desk(ctx).Report(ctx, in.Body)
	return answer(receipt, blameSender(err))
}

func blameSender(err error) error {
	if errors.Is(err, jobs.ErrInvalid) {
		return huma.Error422UnprocessableEntity(err.Error())
	}
	return err
}

type settleInput struct {
	ID   int64 `path:"id" doc:"The order's id."`
	Body wire.Outcome
}

func (s schedulerRoutes) settle(ctx context.Context, in *settleInput) (*struct{}, error) {
	return &struct{}{}, s.desk(ctx).Settle(ctx, in.ID, in.Body)
}

type listActionsInput struct {
	Job int64 `query:"job" minimum:"1" doc:"Only those on the job with this id of rankwatch's."`
	Paging
}

// ActionPage is a page of the policy's audit record.
type ActionPage struct {
	Actions []policy.Action `json:"actions"`
	More
}

func (s schedulerRoutes) listActions(ctx context.Context, in *listActionsInput) (*reply[ActionPage], error) {
	before, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	actions, err := policy.Audit(ctx, s.db, policy.AuditFilter{
		Owner: auth.From(ctx).Owner(), JobID: in.Job, Before: before, Limit: in.Limit + 1,
	})
	actions, more := cut(actions, in.Limit, func(a policy.Action) int64 { return a.ID })
	for i := range actions {
		actions[i].Evidence = quotable(ctx, actions[i].Evidence)
	}
	return answer(ActionPage{actions, more}, err)
}
