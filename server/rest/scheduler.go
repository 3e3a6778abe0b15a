package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
)

const (
	maxRecordBytes  = 8 << 20  // a job on 100,000 nodes
	maxListingBytes = 96 << 20 // about 300,000 jobs
	listingTimeout  = time.Minute
)

func (s *API) mountScheduler() {
	const tag = "Schedulers"

	announce := post(tag, "announce-job", "/scheduler/jobs", "Announce a job's start or end",
		"Safe to repeat and to send out of order. It merges with what collectors report, before or after, if owner and start "+
			"time match. Fields left out keep their values; a start or an end with no time happened now.")
	announce.MaxBodyBytes = maxRecordBytes
	answer(s, auth.Announce, announce, s.announce)

	report := post(tag, "report-listing", "/scheduler/listings", "Report all of a cluster's jobs",
		"What `rankwatch poll` sends. Jobs that the scheduler once knew, and that are not listed, end. "+
			"The answer has the policy's orders, each once.")
	report.MaxBodyBytes, report.BodyReadTimeout = maxListingBytes, listingTimeout
	report.SkipValidateBody = true // each record is checked apart, so that a bad one holds no other up
	answer(s, auth.Announce, report, s.report)

	register(s, auth.Announce, post(tag, "settle-action", "/scheduler/actions/{id}", "Say what came of an order",
		"Only for the poller that was given the order. The first report stands."), s.settle)
	answer(s, auth.ReadJobs, get(tag, "list-actions", "/actions", "List the policy's actions",
		"The audit record of warnings, cancellations and requeues, with the evidence. Newest first."), s.listActions)
}

func (s *API) announce(ctx context.Context, in *struct{ Body wire.Record }) (api.Job, error) {
	return s.act.Announce(ctx, auth.From(ctx), in.Body)
}

func (s *API) report(ctx context.Context, in *struct{ Body wire.Listing }) (wire.Receipt, error) {
	return s.act.Poller(auth.From(ctx).Name()).Report(ctx, in.Body)
}

type settleInput struct {
	ID   int64 `path:"id" doc:"The order's id."`
	Body wire.Outcome
}

func (s *API) settle(ctx context.Context, in *settleInput) (*struct{}, error) {
	return nil, s.act.Poller(auth.From(ctx).Name()).Settle(ctx, in.ID, in.Body)
}

type listActionsInput struct {
	Scope
	Job int64 `query:"job" minimum:"1" doc:"Only those on the job with this id of rankwatch's."`
	Paging
}

func (s *API) listActions(ctx context.Context, in *listActionsInput) (api.ActionPage, error) {
	actions, more, err := s.read.Actions(ctx, auth.From(ctx), in.Job, in.filter(), in.page())
	return api.ActionPage{Actions: actions, More: next(actions, more, func(a api.PolicyAction) int64 { return a.ID })}, err
}
