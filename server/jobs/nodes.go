package jobs

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// The limits on what a job can register.
const (
	MaxLaunches = 100_000 // in a job
	MaxNodes    = 65_536  // in a launch
)

// Node is a node's part in one launch.
type Node struct {
	ID, LaunchID int64
	Name         string
}

// AddNode finds or makes a launch's node of a host name.
func AddNode(ctx context.Context, q postgres.Querier, launchID int64, host string) (n Node, err error) {
	n = Node{LaunchID: launchID, Name: wire.ShortHost(host)}
	if n.ID, err = addNode(ctx, q, n.LaunchID, n.Name, host); errors.Is(err, pgx.ErrNoRows) {
		n.Name = host // a host of another domain has the short name
		n.ID, err = addNode(ctx, q, n.LaunchID, n.Name, host)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		err = api.Refuse(http.StatusUnprocessableEntity, "too many nodes: the limit is %d for each launch", MaxNodes)
	}
	return n, err
}

// fewerThan is the SQL that compares a count of rows with a limit. It counts only if their ids lie that far apart.
func fewerThan(limit, rows string) string {
	end := func(order string) string { return `(SELECT id FROM ` + rows + ` ORDER BY id ` + order + ` LIMIT 1)` }
	return `(coalesce(` + end("DESC") + ` - ` + end("ASC") + ` + 1, 0) < ` + limit + ` OR (SELECT count(*) FROM ` + rows + `) < ` + limit + `)`
}

// AddLaunch finds or makes a launch, with its command, as readers see it at once.
// The update changes nothing; it makes the loser of a race return the winner's row.
func AddLaunch(ctx context.Context, q postgres.Querier, jobID int64, key, command string, started time.Time) (id int64, err error) {
	err = q.QueryRow(ctx, `
		WITH found AS (
			SELECT id FROM launches WHERE job_id = $1 AND key = $2
		), made AS (
			INSERT INTO launches AS l (job_id, key, started_at, command) SELECT $1, $2, $3, $5
			WHERE NOT EXISTS (SELECT FROM found) AND `+fewerThan("$4", "launches WHERE job_id + 0 = $1")+`
			ON CONFLICT (job_id, key) DO UPDATE SET started_at = l.started_at
			RETURNING id
		)
		SELECT id FROM found UNION ALL SELECT id FROM made`, jobID, key, started, MaxLaunches, command).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, api.Refuse(http.StatusUnprocessableEntity, "too many launches: the limit is %d for each job", MaxLaunches)
	}
	return id, err
}

// addNode finds or makes the node of a name. It finds no row if the name belongs
// to another host, or the launch is full. Two hosts are the same if one's name
// is the other's with more of the domain.
func addNode(ctx context.Context, q postgres.Querier, launchID int64, name, host string) (id int64, err error) {
	err = q.QueryRow(ctx, `
		INSERT INTO launch_nodes AS n (launch_id, node, host, source) SELECT $1, $2, $3, 'process'
		WHERE EXISTS (SELECT FROM launch_nodes WHERE launch_id = $1 AND node = $2)
		   OR `+fewerThan("$4", "launch_nodes WHERE launch_id + 0 = $1")+`
		ON CONFLICT (launch_id, node) DO UPDATE SET host = greatest(n.host, excluded.host COLLATE "C")
		WHERE starts_with(n.host || '.', excluded.host || '.') OR starts_with(excluded.host || '.', n.host || '.')
		RETURNING id`, launchID, name, host, MaxNodes).Scan(&id)
	return id, err
}

// addCommand joins the different commands of a launch's ranks with colons, as mpirun takes them.
func addCommand(ctx context.Context, q postgres.Querier, launchID int64, command string) error {
	_, err := q.Exec(ctx, `
		UPDATE launches SET command = CASE WHEN command = '' THEN $2 WHEN length(command || $2) > $3 THEN command || ' : ' || $4 ELSE command || ' : ' || $2 END
		WHERE id = $1 AND strpos(' : ' || command || ' : ', ' : ' || $2 || ' : ') = 0 AND command NOT LIKE '% : ' || $4`,
		launchID, command, wire.MaxTextBytes, wire.MoreCommands)
	return err
}

// StoreRoster stores what a node runs. Each statement commits alone, so that it never holds
// a row that the judge waits for while it waits for one of the judge's.
func StoreRoster(ctx context.Context, q postgres.Querier, jobID int64, n Node, roster *wire.Roster) error {
	ranks, pids := make([]int32, len(roster.Members)), make([]int32, len(roster.Members))
	for i, m := range roster.Members {
		ranks[i], pids[i] = m.Rank, m.PID
	}
	_, err := q.Exec(ctx, `
		UPDATE launch_nodes SET source = $2, note = $3, library = $4, settings = coalesce($5::jsonb, '{}'), output_note = $6,
			memory_mib = $7, memory_limited = $8, core_threads = $9, gpu = $10
		WHERE id = $1`,
		n.ID, string(roster.Source), roster.Note, roster.Library, roster.Settings, roster.OutputNote,
		roster.Machine.MemoryMiB, roster.Machine.Limited, roster.Machine.CoreThreads, roster.Machine.GPU)
	if err != nil {
		return err
	}
	if len(roster.Members) == 0 {
		return withdraw(ctx, q, n)
	}
	err = postgres.Indexed(`
		INSERT INTO ranks AS r (launch_id, rank, node, pid)
		SELECT DISTINCT ON (rank) $1::bigint, rank, $2::text, pid FROM unnest($3::integer[], $4::integer[]) m (rank, pid)
		WHERE NOT EXISTS (SELECT FROM ranks WHERE (launch_id, rank, node, pid) = ($1, m.rank, $2, m.pid) OFFSET 0)
		ORDER BY rank
		ON CONFLICT (launch_id, rank) DO UPDATE SET node = excluded.node, pid = excluded.pid`, n.LaunchID, n.Name, ranks, pids).Exec(ctx, q)
	if err != nil {
		return err
	}
	_, err = q.Exec(ctx, `
		UPDATE launches SET size = greatest(size, $2), withdrawn = false WHERE id = $1 AND (withdrawn OR size < $2)`, n.LaunchID, roster.Size)
	for _, command := range append([]string{roster.Command}, roster.OtherCommands...) {
		if err == nil && command != "" {
			err = addCommand(ctx, q, n.LaunchID, command)
		}
	}
	if err == nil && roster.Program != "" {
		err = learnProgram(ctx, q, jobID, n.LaunchID, roster.Program, label(roster.ProgramName))
	}
	if err != nil {
		return err
	}
	_, err = q.Exec(ctx, `
		UPDATE jobs SET launch_id = $2, size = $3
		WHERE id = $1 AND (launch_id IS NULL OR launch_id = $2 AND size < $3)`, jobID, n.LaunchID, roster.Size)
	return err
}

// withdraw is for a node whose processes have turned out to start ranks, as torchrun does under srun.
func withdraw(ctx context.Context, q postgres.Querier, n Node) error {
	_, err := q.Exec(ctx, `DELETE FROM ranks WHERE launch_id = $1 AND node = $2`, n.LaunchID, n.Name)
	if err == nil {
		_, err = q.Exec(ctx, `UPDATE launches SET withdrawn = true WHERE id = $1 AND NOT EXISTS (SELECT FROM ranks WHERE launch_id = $1)`, n.LaunchID)
	}
	return err
}

// earlierRuns is how many of the jobs that ran a program are learnt from.
const earlierRuns = 50

// learnProgram gives a launch what its user's earlier runs of that program got over by themselves.
func learnProgram(ctx context.Context, q postgres.Querier, jobID, launchID int64, program, name string) error {
	_, err := q.Exec(ctx, `
		WITH job AS (SELECT owner FROM jobs WHERE id = $1),
		noted AS (INSERT INTO program_runs SELECT $1, $3, owner FROM job ON CONFLICT DO NOTHING)
		UPDATE launches SET program_name = $5, (program, earlier_wait, earlier_work) = (
			SELECT $3, max(recovered_wait), max(recovered_work) FROM (
				SELECT job_id FROM program_runs WHERE (owner, program) = ((TABLE job), $3) AND job_id <> $1
				ORDER BY job_id DESC LIMIT $4) earlier,
			LATERAL (SELECT * FROM jobs WHERE id = earlier.job_id OFFSET 0) j)
		WHERE id = $2 AND program IS NULL`, jobID, launchID, program, earlierRuns, name)
	return err
}
