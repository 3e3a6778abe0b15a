package read

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// IncidentFilter picks incidents. A field left at its zero value lets all pass.
type IncidentFilter struct {
	Jobs                JobFilter // its search finds a verdict's summary too, and its period is the incident's
	ID, JobID, LaunchID int64
	Kind                api.Kind
	State               string    // "open" or "resolved"
	At                  time.Time // only those in which a launch was held up then
}

// Incidents returns a page of the incidents that pass the filter, newest first.
func (r *Reader) Incidents(ctx context.Context, who auth.Principal, filter IncidentFilter, page Page) (incidents []api.Incident, more bool, err error) {
	search := strings.TrimSpace(filter.Jobs.Search)
	period := filter.Jobs.Period
	filter.Jobs.Search, filter.Jobs.Period = "", Period{}
	ofJobs := filter.Jobs.conditions(who)
	where := &conditions{args: ofJobs.args}
	period.add(where, "i.held_since", "i.resolved_at")
	addUnlessZero(where, "i.id = @incident", "incident", filter.ID)
	addUnlessZero(where, "i.job_id = @job", "job", filter.JobID)
	addUnlessZero(where, "i.launch_id = @launch", "launch", filter.LaunchID)
	addUnlessZero(where, "i.kind = @kind", "kind", string(filter.Kind))
	addUnlessZero(where, "i.id < @before", "before", page.Before)
	addUnlessZero(where, "i.held_since <= @at AND coalesce(i.resolved_at > @at, true)", "at", filter.At)
	if search != "" {
		where.add("(i.job_id IN (SELECT id FROM jobs WHERE "+jobFits+") OR "+holds("i.verdict->>'summary'")+")", searchArgs(search))
	}
	switch filter.State {
	case "open":
		where.add("i.resolved_at IS NULL", nil)
	case "resolved":
		where.add("i.resolved_at IS NOT NULL", nil)
	}
	incidents, more, err = queryPage[api.Incident](ctx, r, "incidents", page, `
		SELECT i.id, i.job_id, i.launch_id, j.name AS job_name, j.owner AS user, j.account, j.cluster, j.scheduler_id, i.health, i.kind,
		       i.verdict, i.held_since, i.opened_at, i.judged_at, i.resolved_at, coalesce(i.resolution, '') AS resolution,
		       coalesce(i.acknowledged_by, '') AS acknowledged_by, i.acknowledged_at,
		       (SELECT max(muted_until) FROM incidents WHERE job_id = i.job_id AND muted_until > now()) AS muted_until,
		       (SELECT jsonb_agg(DISTINCT jsonb_build_object('route', route, 'reason', refusal, 'retrying', done_at IS NULL)) FROM chat_outbox
		        WHERE route = ANY (ARRAY(SELECT name FROM chat_routes)) AND incident_id = i.id AND refusal IS NOT NULL) AS undelivered
		FROM incidents i JOIN (SELECT * FROM jobs `+ofJobs.String()+`) j ON j.id = i.job_id
		`+where.String()+` ORDER BY i.id DESC`+page.sql(), where.args)
	for i := range incidents {
		incidents[i].Verdict = quotable(who.SeesOutput(incidents[i].User, incidents[i].Account), incidents[i].Verdict)
		for j := range incidents[i].Undelivered {
			if !auth.ReadSite.Allows(who.Role) { // it can name the site's hosts, and other users
				incidents[i].Undelivered[j].Reason = ""
			}
		}
	}
	return incidents, more, err
}

// Incident returns one incident.
func (r *Reader) Incident(ctx context.Context, who auth.Principal, id int64) (api.Incident, error) {
	found, _, err := r.Incidents(ctx, who, IncidentFilter{ID: cmp.Or(id, -1)}, Page{}) // 0 would let all pass
	return first(found, err, "incident %d", id)
}

// IncidentStacks returns the tree that was taken when an incident opened, or nil.
func (r *Reader) IncidentStacks(ctx context.Context, who auth.Principal, id int64) (*stacktree.Tree, error) {
	incident, err := r.Incident(ctx, who, id)
	if err = cmp.Or(err, needOutput(who, incident.User, incident.Account)); err != nil {
		return nil, err
	}
	return stacks.OfIncident(ctx, r.db, id)
}

// Actions returns a page of the policy's audit record, newest first: of one job, or with 0 of all
// in the filter's user, account, cluster, partition and period.
func (r *Reader) Actions(ctx context.Context, who auth.Principal, jobID int64, filter JobFilter, page Page) (actions []api.PolicyAction, more bool, err error) {
	where := filter.scope(who, "job_id")
	filter.Period.add(where, "warned_at", "settled_at")
	addUnlessZero(where, "job_id = @job", "job", jobID)
	addUnlessZero(where, "id < @before", "before", page.Before)
	actions, more, err = queryPage[api.PolicyAction](ctx, r, "the policy's actions", page, `
		SELECT id, job_id, incident_id, cluster, scheduler, scheduler_id, attempt, owner AS user, account, action, dry_run,
		       state, detail, ordered_to AS poller, warned_at, due_at, settled_at, evidence
		FROM (SELECT a.*, coalesce(j.account, '') AS account, j.partition FROM actions a LEFT JOIN jobs j ON j.id = a.job_id) actions
		`+where.String()+` ORDER BY id DESC`+page.sql(), where.args)
	for i := range actions {
		actions[i].Evidence = quotable(who.SeesOutput(actions[i].User, actions[i].Account), actions[i].Evidence)
	}
	return actions, more, err
}
