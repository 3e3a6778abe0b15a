// Package notice keeps what collectors are to write into the stderr of launches that are
// proved to hang. It is repeated in each answer to them, and they write it once.
package notice

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/loop"
)

// Board holds the notices by job, so that a batch costs no query.
type Board struct {
	db       *pgxpool.Pool
	linkBase string
	log      *slog.Logger
	byJob    atomic.Pointer[map[int64][]wire.Notice]
}

// New returns a board that is empty until Run. Links start with linkBase.
func New(db *pgxpool.Pool, linkBase string, log *slog.Logger) *Board {
	b := &Board{db: db, linkBase: linkBase, log: log}
	b.byJob.Store(new(map[int64][]wire.Notice))
	return b
}

// Of returns a job's notices.
func (b *Board) Of(jobID int64) []wire.Notice { return (*b.byJob.Load())[jobID] }

// Run keeps the board current until ctx ends.
func (b *Board) Run(ctx context.Context) error {
	loop.Run(ctx, b.log, "list the proved hangs", nil, loop.Every(time.Second, b.refresh))
	return nil
}

// offerFor is how long after a proof its notice is on the board, which keeps old hangs' answers small.
const offerFor = 10 * time.Minute

func (b *Board) refresh(ctx context.Context) error {
	rows, _ := b.db.Query(ctx, `
		SELECT i.job_id, i.launch_id, i.verdict->>'summary', coalesce(i.verdict->>'next_step', ''),
		       (SELECT min(substring(g->>'ranks' FROM '^\d+')::integer) FROM jsonb_array_elements(i.verdict->'groups') g
		        WHERE g->>'state' IN ('stuck', 'waiting'))
		FROM incidents i
		WHERE i.resolved_at IS NULL AND i.proved_at > now() - $1::interval`, offerFor)
	byJob := map[int64][]wire.Notice{}
	var jobID, launchID int64
	var summary, nextStep string
	var rank *int32
	_, err := pgx.ForEachRow(rows, []any{&jobID, &launchID, &summary, &nextStep, &rank}, func() error {
		// More ranks may have come to wait, and another's collector would write it again.
		for _, posted := range b.Of(jobID) {
			if posted.LaunchID == launchID {
				rank = &posted.Rank
			}
		}
		if rank != nil {
			lines := []string{"This job is hung, and cannot go on. " + summary, nextStep, api.JobURL(b.linkBase, jobID)}
			byJob[jobID] = append(byJob[jobID], wire.Notice{LaunchID: launchID, Rank: *rank, Lines: lines})
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the open incidents: %w", err)
	}
	b.byJob.Store(&byJob)
	return nil
}
