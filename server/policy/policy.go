// Package policy acts on hung jobs: it warns, waits, and then orders the
// cluster's poller to cancel or requeue. It is off by default.
//
// Each action is a row that is also its audit record:
//
//	warned -> ordered -> done, refused or failed
//	       -> dry_run
//	       -> withdrawn
//
// Each step is a conditional write, so any number of servers may run the policy.
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/views"
)

const (
	tick = time.Second
	// orderLife is how long an order waits for a poller, and then for its report.
	orderLife = 5 * time.Minute
)

// Policy applies one Config.
type Policy struct {
	db     *pgxpool.Pool
	config Config
	log    *slog.Logger
	// verdict judges a launch afresh.
	verdict func(ctx context.Context, launchID int64) (api.Verdict, error)
}

// New returns the policy of a valid config.
func New(db *pgxpool.Pool, config Config, source *views.Source, log *slog.Logger) *Policy {
	return &Policy{db: db, config: config, log: log, verdict: func(ctx context.Context, launchID int64) (api.Verdict, error) {
		view, err := source.Fresh(ctx, launchID)
		return view.Verdict, err
	}}
}

// Run applies the policy until ctx ends. A policy that is off still withdraws
// the warnings of an earlier one.
func (p *Policy) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loop.Run(ctx, p.log, "apply the hang policy", nil, loop.Every(tick, func(ctx context.Context) error {
		err := p.step(ctx)
		if err == nil && p.config.Action == "" {
			stop()
		}
		return err
	}))
	return nil
}

func (p *Policy) step(ctx context.Context) error {
	candidates, err := p.candidates(ctx)
	if err != nil {
		return fmt.Errorf("find hung jobs: %w", err)
	}
	var troubles []error
	for _, c := range candidates {
		if err := p.advance(ctx, c); err != nil {
			troubles = append(troubles, fmt.Errorf("job %d: %w", c.jobID, err))
		}
	}
	return errors.Join(troubles...)
}

// candidate is a hang and the action under way on it, if there is one.
type candidate struct {
	hang
	actionID int64
	action   wire.Action
	dryRun   bool
	stage    wire.ActionState
	since    time.Time // the warning, or else now
	due      bool
	taken    bool // by a poller
	expired  bool
}

// candidates lists the hung incidents that have no action yet, and the unsettled actions.
func (p *Policy) candidates(ctx context.Context) ([]candidate, error) {
	rows, _ := p.db.Query(ctx, `
		SELECT i.id, i.launch_id, j.id, j.owner, j.account, j.partition, j.state, i.resolved_at IS NULL,
		       j.confirmed_at IS NOT NULL AND l.started_at > j.started_at - $1::interval,
		       EXISTS (SELECT FROM launches WHERE job_id = j.id AND id <> l.id AND ended_at IS NULL AND health = 'ok'),
		       i.hung_at, i.proved_at,
		       coalesce(a.id, 0), coalesce(a.action, ''), a.dry_run IS TRUE, coalesce(a.state, ''), coalesce(a.warned_at, now()),
		       (a.due_at <= now()) IS TRUE, (a.ordered_to <> '') IS TRUE, (a.ordered_at < now() - $2::interval) IS TRUE
		FROM incidents i
		JOIN launches l ON l.id = i.launch_id
		JOIN jobs j ON j.id = i.job_id
		LEFT JOIN actions a ON a.incident_id = i.id AND a.state <> 'withdrawn'
		WHERE a.settled_at IS NULL AND i.id IN (
			SELECT id FROM incidents WHERE resolved_at IS NULL AND health = 'hung'
			UNION SELECT incident_id FROM actions WHERE settled_at IS NULL)`,
		jobs.StartSlack, orderLife)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c candidate, err error) {
		err = row.Scan(&c.incidentID, &c.launchID, &c.jobID, &c.owner, &c.account, &c.partition, &c.state, &c.open,
			&c.vouched, &c.othersAdvance, &c.hungAt, &c.provedAt,
			&c.actionID, &c.action, &c.dryRun, &c.stage, &c.since, &c.due, &c.taken, &c.expired)
		return c, err
	})
}

// objection also withdraws an action that was announced under other settings.
func (p *Policy) objection(c candidate) string {
	objection := p.config.objection(c.hang, c.since)
	if objection == "" && c.actionID != 0 && c.dryRun != p.config.DryRun {
		return "the policy has changed"
	}
	return objection
}

func (p *Policy) advance(ctx context.Context, c candidate) error {
	objection := p.objection(c)
	switch {
	case c.actionID == 0 && objection == "":
		return p.warn(ctx, c)
	case c.actionID == 0:
		return nil
	case c.expired && c.taken:
		return p.settle(ctx, c.actionID, true, wire.ActionFailed, "the poller took the order and did not report back")
	case c.taken:
		return nil
	case objection != "":
		return p.settle(ctx, c.actionID, false, wire.ActionWithdrawn, objection)
	case c.expired:
		return p.settle(ctx, c.actionID, false, wire.ActionFailed, "no poller came for the order")
	case c.due && c.stage == wire.ActionWarned:
		return p.order(ctx, c)
	}
	return nil
}

// warn starts the clock. A job has one action at a time, however many of its
// launches hang.
func (p *Policy) warn(ctx context.Context, c candidate) error {
	return pgx.BeginFunc(ctx, p.db, func(tx pgx.Tx) error {
		var action wire.Action
		err := tx.QueryRow(ctx, `
			INSERT INTO actions (job_id, incident_id, cluster, scheduler, scheduler_id, attempt, owner, started_at,
			                     action, dry_run, state, evidence, due_at)
			SELECT j.id, i.id, j.cluster, j.scheduler, j.scheduler_id, j.attempt, j.owner, j.started_at,
			       CASE WHEN requeues.count >= $3 THEN 'cancel' ELSE $2 END, $4, 'warned', i.verdict, now() + $5::interval
			FROM incidents i JOIN jobs j ON j.id = i.job_id, LATERAL (
				SELECT count(*) FROM actions
				WHERE (cluster, scheduler, scheduler_id, owner) = (j.cluster, j.scheduler, j.scheduler_id, j.owner)
				  AND action = 'requeue' AND state = 'done' AND j.attempt > 0) requeues
			WHERE i.id = $1 AND NOT EXISTS (SELECT FROM actions WHERE job_id = j.id AND state = 'done')
			ON CONFLICT DO NOTHING RETURNING action`,
			c.incidentID, p.config.Action, cmp.Or(p.config.MaxRequeues, defaultMaxRequeues), p.config.DryRun, p.config.After).Scan(&action)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		return tell(ctx, tx, c.jobID, c.incidentID, warning(action, p.config))
	})
}

// order diagnoses the launch once more, since an incident is only as fresh as the
// server that wrote it, and saves that verdict before anything is done.
func (p *Policy) order(ctx context.Context, c candidate) error {
	verdict, err := p.verdict(ctx, c.launchID)
	if err != nil || !p.config.accepts(verdict) {
		return err
	}
	_, err = p.db.Exec(ctx, `
		UPDATE actions a SET
			evidence = $2, started_at = j.started_at,
			state = CASE WHEN dry_run THEN a.state ELSE 'ordered' END,
			ordered_at = CASE WHEN NOT dry_run THEN now() END
		FROM jobs j WHERE a.id = $1 AND a.state = 'warned' AND j.id = a.job_id`, c.actionID, postgres.JSON(verdict))
	if err != nil || !c.dryRun {
		return err
	}
	return p.settle(ctx, c.actionID, false, wire.ActionDryRun, "")
}

// settle closes an action, unless it is closed, or has been taken or not against
// what the caller saw.
func (p *Policy) settle(ctx context.Context, id int64, taken bool, state wire.ActionState, detail string) error {
	return pgx.BeginFunc(ctx, p.db, func(tx pgx.Tx) error {
		var jobID, incidentID int64
		var action wire.Action
		err := tx.QueryRow(ctx, `
			UPDATE actions SET state = $3, detail = $4, settled_at = now()
			WHERE id = $1 AND settled_at IS NULL AND (ordered_to <> '') = $2
			RETURNING coalesce(job_id, 0), coalesce(incident_id, 0), action`,
			id, taken, state, detail).Scan(&jobID, &incidentID, &action)
		if errors.Is(err, pgx.ErrNoRows) || (err == nil && incidentID == 0) {
			return nil
		}
		if err != nil {
			return err
		}
		p.log.Info("hang policy", "job", jobID, "action", action, "outcome", state, "detail", detail)
		return tell(ctx, tx, jobID, incidentID, ending(action, state, detail))
	})
}

func tell(ctx context.Context, tx pgx.Tx, jobID, incidentID int64, note string) error {
	return events.Append(ctx, tx, events.Change{Type: events.PolicyNotice, JobID: jobID, IncidentID: incidentID, Note: note})
}
