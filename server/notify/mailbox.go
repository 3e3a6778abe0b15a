package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/jobs"
)

const (
	// gatherOne lets a hang and the policy's warning about it go as one mail.
	gatherOne = 5 * time.Second
	// addressWithin is how long mail waits to hear where it goes, and polledWithin takes its
	// place while a poller reports: one poll takes the question, and the next brings the answer.
	addressWithin, polledWithin = 30 * time.Second, 2 * time.Minute
	// retryPersonal is the pause after a server has put one recipient off.
	retryPersonal = 5 * time.Minute
)

// arrayOf names the array that a job is a task of, or is nil.
func arrayOf(job events.Job) *string {
	number, _, isTask := strings.Cut(job.SchedulerID, "_")
	if !isTask {
		return nil
	}
	return new(fmt.Sprintf("%q %s %s %q", job.Cluster, job.Scheduler, number, job.User))
}

// queueMail gives a job one mail for its hangs, one for its crashes, and one for each notice of
// a policy that is no dry run. An array that has had a mail of the first two sorts gets no other.
func (o outbox) queueMail(batch *pgx.Batch, e events.Event) {
	topic, incidentID := "", int64(0)
	switch {
	case !o.route.wants(e) || e.Type == events.IncidentResolved:
		return
	case e.Crash != nil:
		topic = crashTopic(e)
	case e.Type == events.PolicyNotice:
		topic, incidentID = fmt.Sprint("notice ", e.ID), e.Incident.ID
	case e.Incident.Muted:
		return
	default:
		topic, incidentID = "opened", e.Incident.ID
	}
	gather, array := cmp.Or(o.route.Gather, defaultGather), arrayOf(e.Job)
	if array == nil {
		gather = min(gather, gatherOne)
	}
	batch.Queue(`
		INSERT INTO chat_outbox (route, incident_id, topic, event, event_id, owner, array_id, due_at)
		SELECT $1, $2, $3, $4, $5, owner, $7, now() + $8::interval FROM jobs
		WHERE id = $6 AND NOT no_mail
		  AND CASE WHEN starts_with($3, 'notice') THEN NOT EXISTS (SELECT FROM actions WHERE incident_id = $2 AND dry_run)
		      ELSE NOT EXISTS (SELECT FROM chat_outbox WHERE route = $1 AND job_id = $6 AND topic = $3)
		       AND NOT EXISTS (SELECT FROM chat_outbox WHERE route = $1 AND array_id = $7 AND done_at IS NOT NULL
		                       AND split_part(topic, ' ', 1) = split_part($3, ' ', 1)) END
		ON CONFLICT DO NOTHING`, o.route.Name, incidentID, topic, e, e.ID, e.Job.ID, array, gather)
}

// nextMail returns the events of the mail that is due first, and the addresses that their jobs
// have given. It is all that waits for that user at that address, less other arrays that still gather.
func (o outbox) nextMail(ctx context.Context) (due []events.Event, given string, err error) {
	err = o.db.QueryRow(ctx, `
		WITH waiting AS (
			SELECT o.*, `+jobs.Scheduled+` AS scheduled,
			       CASE WHEN `+jobs.ListedAt+` IS NULL THEN $3::interval ELSE $4::interval END AS patience,
			       max(j.mail_to) OVER (PARTITION BY coalesce(o.array_id, o.job_id::text)) AS mail_to
			FROM chat_outbox o LEFT JOIN jobs j ON j.id = o.job_id WHERE route = $1 AND done_at IS NULL
		), ready AS (
			SELECT * FROM waiting WHERE mail_to IS NOT NULL OR NOT scheduled OR queued_at < now() - patience
		), first AS (
			SELECT * FROM ready r WHERE due_at <= now() AND owner NOT IN (
				SELECT owner FROM chat_outbox
				WHERE route = $1 AND owner IN (SELECT owner FROM waiting) AND done_at > now() - interval '1 hour' AND refusal IS NULL
				GROUP BY owner HAVING count(DISTINCT done_at) >= $2)
			ORDER BY due_at LIMIT 1)
		SELECT coalesce(first.mail_to, ''), jsonb_agg(r.event ORDER BY r.event_id)
		FROM first JOIN ready r ON r.owner = first.owner AND coalesce(r.mail_to, '') = coalesce(first.mail_to, '')
		WHERE r.array_id IS NULL OR r.array_id IN (SELECT array_id FROM ready WHERE due_at <= now())
		GROUP BY 1`, o.route.Name, cmp.Or(o.route.PerHour, defaultPerHour), addressWithin, polledWithin).Scan(&given, &due)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return due, given, err
}

// putOff keeps one recipient's trouble from holding up the mail of others.
func (o outbox) putOff(ctx context.Context, waiting []events.Event) error {
	_, err := o.db.Exec(ctx, `UPDATE chat_outbox SET due_at = now() + $3::interval WHERE route = $1 AND done_at IS NULL AND event_id = ANY ($2)`,
		o.route.Name, idsOf(waiting), retryPersonal)
	return err
}

const (
	mailGap = 100 * time.Millisecond
	// mailPoll is how often mail that waits is looked at again.
	mailPoll = time.Second
)

func (n *Notifier) deliverMail(ctx context.Context, box outbox, failures int) error {
	due, given, err := box.nextMail(ctx)
	if err != nil || len(due) == 0 {
		return errors.Join(err, box.pass(ctx, mailPoll))
	}
	for i := range due {
		due[i] = due[i].Linked(n.linkBase)
	}
	l := letterOf(due, func(e events.Event) []string { return n.lastOutput(ctx, box.route, e) })
	failed, pause := sendMail(ctx, box.route, box.route.recipients(given, due[0].Job.User), l), mailGap
	if failed != nil {
		if failed.personal {
			err = box.putOff(ctx, due)
		} else {
			pause = backoff(failures, failed)
		}
		n.log.Warn("send mail", "route", box.route.Name, "user", due[0].Job.User, "error", failed, "dropped", failed.hopeless)
	}
	return errors.Join(err, box.settle(ctx, due, failed, pause))
}
