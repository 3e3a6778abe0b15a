package judge

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// updatesAtOnce bounds a transaction, and so how long it keeps jobs locked.
const updatesAtOnce = 100

func (j *Judge) writeAll(ctx context.Context, updates []*update) error {
	for batch := range slices.Chunk(updates, updatesAtOnce) {
		if err := j.write(ctx, batch); err != nil {
			// The trackers are now ahead of the database, and must be read again.
			for _, u := range updates {
				delete(j.trackers, u.launchID)
			}
			return err
		}
	}
	return nil
}

// write stores updates, and their events, for the jobs that are still ours.
func (j *Judge) write(ctx context.Context, updates []*update) error {
	jobIDs := make([]int64, len(updates))
	for i, u := range updates {
		jobIDs[i] = u.jobID
	}
	err := pgx.BeginFunc(ctx, j.db, func(tx pgx.Tx) error {
		ours, err := j.holdLeases(ctx, tx, jobIDs)
		if err != nil {
			return err
		}
		var batch pgx.Batch
		var news []events.Change
		for _, u := range updates {
			if !slices.Contains(ours, u.jobID) {
				delete(j.trackers, u.launchID)
				continue
			}
			if u.Verdict != nil {
				queueLaunch(&batch, u)
			}
			queueMarks(&batch, u)
			queueIncident(&batch, u, &news)
			if u.crashed {
				news = append(news, events.Change{Type: events.LaunchCrashed, JobID: u.jobID, LaunchID: u.launchID})
			}
		}
		jobs.QueueHealth(&batch, ours)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		return events.Append(ctx, tx, news...)
	})
	if err != nil {
		return fmt.Errorf("record the verdict on launch %d and %d more: %w", updates[0].launchID, len(updates)-1, err)
	}
	for _, u := range updates {
		if u.State != jobs.Live {
			delete(j.trackers, u.launchID)
		}
	}
	return nil
}

func queueLaunch(batch *pgx.Batch, u *update) {
	jobs.QueueVerdict(batch, u.launchID, u.Judgement)
	if v := u.Verdict; u.changed {
		batch.Queue(`
			INSERT INTO health_changes (launch_id, at, health, kind, culprits, summary, proved, paused)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
			u.launchID, u.At, v.Health, v.Kind, v.Culprits.String(), wire.ValidText(v.Summary), v.Proved, v.Paused)
	}
}

func queueIncident(batch *pgx.Batch, u *update, news *[]events.Change) {
	var query *pgx.QueuedQuery
	switch v := u.Verdict; {
	case u.evidence:
		query = batch.Queue(`
			INSERT INTO incidents AS i (job_id, launch_id, health, kind, verdict, judged_at, held_since, hung_at, proved_at)
			VALUES ($1, $2, $3, $4, `+output.UnlessRemoved("$5", "$1")+`, $6, $7,
			        CASE WHEN $3 = 'hung' THEN $6::timestamptz END, CASE WHEN $8 THEN $6::timestamptz END)
			ON CONFLICT (launch_id) WHERE resolved_at IS NULL DO UPDATE SET
				health = excluded.health, kind = excluded.kind, verdict = excluded.verdict, judged_at = excluded.judged_at,
				hung_at = CASE WHEN $3 = 'hung' THEN coalesce(i.hung_at, excluded.hung_at) END,
				proved_at = CASE WHEN $8 THEN coalesce(i.proved_at, excluded.proved_at) END
			RETURNING id`,
			u.jobID, u.launchID, string(v.Health), v.Kind, postgres.JSON(v), u.At,
			u.At.Add(-units.Seconds(v.HeldSeconds)), v.Proved)
	case u.resolution == endedHeld:
		query = batch.Queue(`
			UPDATE incidents SET resolved_at = $2, resolution = 'ended', judged_at = $4,
				verdict = `+output.UnlessRemoved("$3", "incidents.job_id")+`
			WHERE launch_id = $1 AND resolved_at IS NULL RETURNING id`, u.launchID, u.At, postgres.JSON(&u.lastHeld.verdict), u.lastHeld.judgedAt)
	case u.resolution != "":
		query = batch.Queue(`
			UPDATE incidents SET resolved_at = $2, resolution = $3 WHERE launch_id = $1 AND resolved_at IS NULL RETURNING id`,
			u.launchID, u.At, u.resolution)
	case u.disarm:
		batch.Queue(`UPDATE incidents SET hung_at = NULL, proved_at = NULL WHERE launch_id = $1 AND resolved_at IS NULL`, u.launchID)
	}
	if u.event != "" {
		query.QueryRow(func(row pgx.Row) error {
			change := events.Change{Type: u.event, JobID: u.jobID}
			err := row.Scan(&change.IncidentID)
			*news = append(*news, change)
			return err
		})
	}
	if u.recovered != (jobs.Waits{}) {
		jobs.QueueRecovery(batch, u.jobID, u.recovered)
	}
}
