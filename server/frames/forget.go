package frames

import (
	"context"
	"fmt"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// ForgetLatest deletes the last frames of a launch.
func ForgetLatest(ctx context.Context, q postgres.Querier, launchID int64) error {
	_, err := q.Exec(ctx, `DELETE FROM latest_frames WHERE node_id IN (SELECT id FROM launch_nodes WHERE launch_id = $1)`, launchID)
	return err
}

// Prune deletes what servers and replaced collectors left behind. A
// collector's row guards against its resends, which are at most a day old.
func Prune(ctx context.Context, q postgres.Querier) error {
	_, err := q.Exec(ctx, `
		WITH servers AS (DELETE FROM ingest_pulses WHERE beat_at < (SELECT max(beat_at) FROM ingest_pulses) - interval '1 hour')
		DELETE FROM latest_frames f
		WHERE node_id = ANY(ARRAY(SELECT node_id FROM latest_frames GROUP BY node_id HAVING count(*) > 1))
		  AND at < (SELECT max(at) FROM latest_frames WHERE node_id = f.node_id) - interval '1 day'`)
	if err != nil {
		return fmt.Errorf("delete the traces of old servers and collectors: %w", err)
	}
	return nil
}
