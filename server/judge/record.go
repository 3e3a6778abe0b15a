package judge

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/events"
)

// rulingsAtOnce bounds a transaction, and so how long it keeps jobs locked.
const rulingsAtOnce = 100

// record writes rulings, and their events, for the jobs that are still ours.
func (j *Judge) record(ctx context.Context, rulings []*ruling) error {
	jobIDs := make([]int64, len(rulings))
	for i, r := range rulings {
		jobIDs[i] = r.jobID
	}
	err := pgx.BeginFunc(ctx, j.db, func(tx pgx.Tx) error {
		ours, err := j.holdLeases(ctx, tx, jobIDs)
		if err != nil {
			return err
		}
		var batch pgx.Batch
		var news []events.Change
		for _, r := range rulings {
			if !slices.Contains(ours, r.jobID) {
				delete(j.dockets, r.launchID)
				continue
			}
			queueLaunch(&batch, r)
			queueIncident(&batch, r, &news)
			queueMarks(&batch, r)
		}
		queueJobs(&batch, ours)
		queueForgetting(&batch, rulings)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		return events.Append(ctx, tx, news...)
	})
	if err != nil {
		return fmt.Errorf("record the verdict on launch %d and %d more: %w", rulings[0].launchID, len(rulings)-1, err)
	}
	for _, r := range rulings {
		if r.end != notEnded {
			delete(j.dockets, r.launchID)
		}
	}
	return nil
}

func queueLaunch(batch *pgx.Batch, r *ruling) {
	v := r.verdict
	if v == nil {
		return
	}
	batch.Queue(`
		UPDATE launches SET health = $2, verdict = $3, judged_at = $4, thumbnail = $5,
			resumed_at = CASE WHEN $7 THEN $6 ELSE resumed_at END,
			ended_at = CASE WHEN $8 THEN $6::timestamptz END, end_inferred = $9
		WHERE id = $1`,
		r.launchID, v.Health, storable(v), r.judgedAt, r.thumbnail, r.at, r.resumed, r.end != notEnded, r.end == inferredEnd)
	if r.changed {
		batch.Queue(`
			INSERT INTO health_changes (launch_id, at, health, kind, culprits, summary, proved)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
			r.launchID, r.at, v.Health, v.Kind, v.Culprits.String(), plain(v.Summary), v.Proved)
	}
}

func queueIncident(batch *pgx.Batch, r *ruling, news *[]events.Change) {
	var query *pgx.QueuedQuery
	switch v := r.verdict; {
	case r.evidence:
		query = batch.Queue(`
			INSERT INTO incidents AS i (job_id, launch_id, health, kind, verdict, judged_at, held_since, hung_at, proved_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, CASE WHEN $3 = 'hung' THEN $6::timestamptz END, CASE WHEN $8 THEN $6::timestamptz END)
			ON CONFLICT (launch_id) WHERE resolved_at IS NULL DO UPDATE SET
				health = excluded.health, kind = excluded.kind, verdict = excluded.verdict, judged_at = excluded.judged_at,
				hung_at = CASE WHEN $3 = 'hung' THEN coalesce(i.hung_at, excluded.hung_at) END,
				proved_at = CASE WHEN $8 THEN coalesce(i.proved_at, excluded.proved_at) END
			RETURNING id`,
			r.jobID, r.launchID, string(v.Health), v.Kind, storable(v), r.at,
			r.at.Add(-units.Seconds(v.HeldSeconds)), v.Proved)
	case r.resolution == endedHeld:
		query = batch.Queue(`
			UPDATE incidents SET resolved_at = $2, resolution = 'ended', verdict = $3, judged_at = $4
			WHERE launch_id = $1 AND resolved_at IS NULL RETURNING id`, r.launchID, r.at, storable(&r.lastHeld.verdict), r.lastHeld.judgedAt)
	case r.resolution != "":
		query = batch.Queue(`
			UPDATE incidents SET resolved_at = $2, resolution = $3 WHERE launch_id = $1 AND resolved_at IS NULL RETURNING id`,
			r.launchID, r.at, r.resolution)
	case r.disarm:
		batch.Queue(`UPDATE incidents SET hung_at = NULL, proved_at = NULL WHERE launch_id = $1 AND resolved_at IS NULL`, r.launchID)
	}
	if r.event != "" {
		query.QueryRow(func(row pgx.Row) error {
			change := events.Change{Type: r.event, JobID: r.jobID}
			err := row.Scan(&change.IncidentID)
			*news = append(*news, change)
			return err
		})
	}
	if r.recoveredWait > 0 {
		batch.Queue(`UPDATE jobs SET recovered_wait = greatest(recovered_wait, $2) WHERE id = $1`, r.jobID, r.recoveredWait)
	}
}

// queueMarks notes the nodes that stand out in a verdict.
func queueMarks(batch *pgx.Batch, r *ruling) {
	if r.verdict == nil {
		return
	}
	mark := func(reason string, nodes []string) {
		batch.Queue(`
			INSERT INTO node_marks (job_id, node, reason) SELECT $1, unnest($2::text[]), $3 ON CONFLICT DO NOTHING`,
			r.jobID, nodes, reason)
	}
	// Where every rank is to blame, no node stands out.
	if v := r.verdict; r.changed && r.evidence && v.Culprits.Len() < ranksIn(*v) {
		for _, role := range v.Roles {
			mark("culprit", role.Nodes)
		}
	}
	for _, f := range r.verdict.Findings {
		switch {
		case f.Kind == api.Straggler:
			mark("straggler", f.Nodes)
		case f.Kind == api.LostNode && r.verdict.Health != api.Unknown && r.end == notEnded:
			// With no node heard at all, it is far likelier that the job was killed.
			mark("lost", f.Nodes)
		}
	}
}

func ranksIn(v api.Verdict) (count int) {
	for _, g := range v.Groups {
		count += g.Ranks.Len()
	}
	return count
}

// queueJobs lets the least healthy live launch speak for each job, or else the last.
func queueJobs(batch *pgx.Batch, jobIDs []int64) {
	batch.Queue(`
		UPDATE jobs j SET launch_id = l.id, size = l.size, health = l.health
		FROM (SELECT DISTINCT ON (job_id) job_id, id, size, health FROM launches WHERE job_id = ANY($1)
		      ORDER BY job_id, ended_at IS NULL DESC,
		               CASE WHEN ended_at IS NULL THEN array_position('{ok,unknown,stalled,hung}'::text[], health) END DESC,
		               ended_at DESC, id DESC) l
		WHERE j.id = l.job_id AND (j.launch_id, j.size, j.health) IS DISTINCT FROM (l.id, l.size, l.health)`, jobIDs)
}

// queueForgetting is for the lines that we remember of a job whose output has been removed.
func queueForgetting(batch *pgx.Batch, rulings []*ruling) {
	var quoting []int64
	for _, r := range rulings {
		if r.evidence || r.resolution == endedHeld {
			quoting = append(quoting, r.launchID)
		}
	}
	if len(quoting) == 0 {
		return
	}
	const removed = ` AND EXISTS (SELECT FROM output_usage u WHERE u.job_id = t.job_id AND expired)`
	batch.Queue(`UPDATE launches t SET verdict = without_output(verdict) WHERE id = ANY($1)`+removed, quoting)
	batch.Queue(`UPDATE incidents t SET verdict = without_output(verdict) WHERE launch_id = ANY($1)`+removed, quoting)
}
