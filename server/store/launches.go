package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Launch is one MPI_COMM_WORLD of a job.
type Launch struct {
	ID        int64      `json:"id"`
	JobID     int64      `json:"job_id"`
	Key       string     `json:"key"` // the name that its collectors know it by
	Command   string     `json:"command"`
	Size      int        `json:"size"`
	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at,omitempty"`
	Health    api.Health `json:"health"`
	// Trouble is the summary of the judge's last verdict, if that is alarming.
	Trouble string `json:"-"`
}

// Launches returns a job's launches, oldest first.
func Launches(ctx context.Context, q postgres.Querier, jobID int64) ([]Launch, error) {
	rows, _ := q.Query(ctx, `
		SELECT id, job_id, key, command, size, started_at, ended_at, health,
		       CASE WHEN health IN ('stalled', 'hung') THEN coalesce(verdict->>'summary', '') ELSE '' END
		FROM launches WHERE job_id = $1 ORDER BY id`, jobID)
	launches, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Launch])
	return launches, describe(err, "the launches of job %d", jobID)
}

// LaunchNode is what one host runs in a launch.
type LaunchNode struct {
	Name     string            `json:"name"`
	Source   wire.Source       `json:"source"`
	Note     string            `json:"note,omitempty"`
	Library  string            `json:"library,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	// OutputNote says whose output is not captured, and why.
	OutputNote string `json:"output_note,omitempty"`
}

// LaunchNodes returns the hosts that have reported in a launch, by name.
func LaunchNodes(ctx context.Context, q postgres.Querier, launchID int64) ([]LaunchNode, error) {
	rows, _ := q.Query(ctx, `
		SELECT node, source, note, library, settings, output_note
		FROM launch_nodes WHERE launch_id = $1 ORDER BY length(node), node`, launchID)
	nodes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[LaunchNode])
	return nodes, describe(err, "the nodes of launch %d", launchID)
}

// OutputNote says whose output a launch's nodes do not capture, and why. It is empty if they capture all.
func OutputNote(ctx context.Context, q postgres.Querier, launchID int64) (note string, err error) {
	const nodesShown = 3
	var more int
	err = q.QueryRow(ctx, `
		SELECT coalesce(array_to_string((array_agg(output_note ORDER BY length(node), node))[:$2], ' '), ''), count(*) - $2
		FROM (SELECT output_note, min(node) AS node FROM launch_nodes WHERE launch_id = $1 AND output_note <> '' GROUP BY 1) n`, launchID, nodesShown).Scan(&note, &more)
	if more > 0 {
		note += fmt.Sprintf(" So it is for some ranks on %d more nodes.", more)
	}
	return note, describe(err, "the nodes of launch %d", launchID)
}

// Rank is where a rank runs.
type Rank struct {
	Rank int32  `json:"rank"`
	Host string `json:"host"`
	PID  int32  `json:"pid"`
}

// Ranks returns those of the ranks from first to last that have reported.
func Ranks(ctx context.Context, q postgres.Querier, launchID int64, first, last int32) ([]Rank, error) {
	rows, _ := q.Query(ctx, `
		SELECT rank, node, pid FROM ranks
		WHERE launch_id = $1 AND rank BETWEEN $2 AND $3 ORDER BY rank`, launchID, first, last)
	ranks, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Rank])
	return ranks, describe(err, "the ranks of launch %d", launchID)
}

// HealthChange is a moment at which a launch's verdict changed.
type HealthChange struct {
	At       time.Time  `json:"at"`
	Health   api.Health `json:"health"`
	Kind     api.Kind   `json:"kind"`
	Culprits string     `json:"culprits"`
	Summary  string     `json:"summary"`
}

// HealthChanges returns a launch's changes of verdict, oldest first.
func HealthChanges(ctx context.Context, q postgres.Querier, launchID int64) ([]HealthChange, error) {
	rows, _ := q.Query(ctx, `
		SELECT at, health, kind, culprits, summary FROM health_changes WHERE launch_id = $1 ORDER BY at`, launchID)
	changes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[HealthChange])
	return changes, describe(err, "the health changes of launch %d", launchID)
}
