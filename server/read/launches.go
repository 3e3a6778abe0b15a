package read

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/rankwatch/rankwatch/api"
)

// listed is true of the launches that are shown, given the selected one's id as $2.
const listed = `(NOT withdrawn OR id = $2)`

// Launches returns up to limit of the job's that follow an id, oldest first.
func (s *Selection) Launches(ctx context.Context, after int64, limit int) ([]api.Launch, error) {
	return query[api.Launch](ctx, s.reader, "a job's launches",
		selectLaunches+"AND "+listed+" AND id > $3 ORDER BY id LIMIT $4", s.Job.ID, s.Launch.ID, after, limit)
}

// LastLaunches returns up to limit of the job's, newest first.
func (s *Selection) LastLaunches(ctx context.Context, limit int) ([]api.Launch, error) {
	return query[api.Launch](ctx, s.reader, "a job's launches",
		selectLaunches+"AND "+listed+" ORDER BY id DESC LIMIT $3", s.Job.ID, s.Launch.ID, limit)
}

// Siblings is where the selected launch stands among its job's.
type Siblings struct {
	Count, Number int          // the second counts from 1
	Last          []api.Launch // newest first
	// Crashed is the last other one that had crashed by the selected moment, or nil.
	Crashed *api.Launch
}

// Siblings reads no more than the last few of them.
func (s *Selection) Siblings(ctx context.Context, few int) (all Siblings, err error) {
	if all.Last, err = s.LastLaunches(ctx, few); err != nil {
		return all, err
	}
	all.Count = len(all.Last)
	all.Number = all.Count - slices.IndexFunc(all.Last, func(l api.Launch) bool { return l.ID == s.Launch.ID })
	if all.Count == few {
		err = s.reader.db.QueryRow(ctx, `SELECT count(*), count(*) FILTER (WHERE id <= $2) FROM launches WHERE job_id + 0 = $1 AND `+listed,
			s.Job.ID, s.Launch.ID).Scan(&all.Count, &all.Number)
	}
	if err != nil {
		return all, fmt.Errorf("count the launches of job %d: %w", s.Job.ID, err)
	}
	if all.Count < 2 {
		return all, nil
	}
	crashed, err := query[api.Launch](ctx, s.reader, "a job's crashes", selectLaunches+`
		AND health = 'crashed' AND NOT withdrawn AND id <> $2 AND ($3::timestamptz IS NULL OR ended_at < $3)
		ORDER BY id DESC LIMIT 1`, s.Job.ID, s.Launch.ID, zeronull.Timestamptz(s.At))
	if len(crashed) > 0 {
		all.Crashed = &crashed[0]
	}
	return all, err
}

// HasHadRank reports whether any of the job's launches is large enough for a rank.
func (s *Selection) HasHadRank(ctx context.Context, rank int64) (has bool, err error) {
	err = s.reader.db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM launches WHERE job_id = $1 AND NOT withdrawn AND size > $2::bigint)`, s.Job.ID, rank).Scan(&has)
	if err != nil {
		return false, fmt.Errorf("read the sizes of the launches of job %d: %w", s.Job.ID, err)
	}
	return has, nil
}
