package jobs_test

import (
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestAJobThatItsPollerCannotYetHaveSeenIsNotPresumedEnded(t *testing.T) {
	db := pgtest.New(t)
	for name, c := range map[string]struct {
		listedAgo time.Duration
		want      string
	}{
		"listed before it began": {28 * time.Second, "alice running watched"},
		"listed since":           {time.Second, "alice ended watched"},
		"its poller has stopped": {time.Hour, "alice ended watched"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, db)
			s.list()
			id := s.hello("alice")
			s.exec(`UPDATE listings SET listed_at = now() - $2::interval WHERE cluster = $1`, s.record.Cluster, c.listedAgo)
			s.exec(`UPDATE jobs SET created_at = $2, greeted_at = $2 WHERE id = $1`, id, ago(25*time.Second))
			s.exec(`INSERT INTO launches (job_id, key, size, ended_at) VALUES ($1, '1', 4, $2)`, id, ago(20*time.Second))
			s.check(jobs.Sweep(t.Context(), db, time.Hour))
			s.want(c.want)
		})
	}
}
