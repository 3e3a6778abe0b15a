package jobs_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func (s site) rejoin(owner string) int64 {
	s.Helper()
	id, err := jobs.Rejoin(s.Context(), s.db, owner, s.claim)
	s.check(err)
	return id
}

// stored is a job's row, but for what moves with every hello.
func (s site) stored(id int64) (row string) {
	s.Helper()
	s.check(s.db.QueryRow(s.Context(), `SELECT (to_jsonb(jobs) - 'greeted_at' - 'started_at')::text FROM jobs WHERE id = $1`, id).Scan(&row))
	return row
}

func TestRejoinDropsNothingThatAHelloSays(t *testing.T) {
	db := pgtest.New(t)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[wire.Job]()) {
		if field.Name == "Scheduler" || field.Name == "SchedulerID" || field.Name == "Key" || field.Name == "Age" {
			continue
		}
		t.Run(field.Name, func(t *testing.T) {
			s := newSite(t, db)
			id := s.hello("alice")
			for n := range int64(2) {
				switch value := reflect.ValueOf(&s.claim).Elem().FieldByIndex(field.Index); value.Interface().(type) {
				case bool:
					value.SetBool(n == 0)
				case time.Duration:
					value.SetInt((n + 1) * int64(time.Minute))
				case int:
					value.SetInt(n + 1)
				default:
					value.SetString(value.String() + "x")
				}
				before, rejoined := s.stored(id), s.rejoin("alice")
				opened := s.hello("alice")
				if news := opened != id || s.stored(id) != before; news != (rejoined == 0) {
					t.Errorf("change %d: it is news: %v, and Rejoin gave %d", n, news, rejoined)
				}
				id = opened
			}
		})
	}
}

func TestRejoinFindsOnlyTheRunningJobOfThatOwnerAndTime(t *testing.T) {
	s := newSite(t, pgtest.New(t))
	want := func(what string, got, want int64) {
		t.Helper()
		if got != want {
			t.Errorf("%s: job %d, want %d", what, got, want)
		}
	}
	want("no job", s.rejoin("alice"), 0)
	id := s.announce(wire.Running)
	want("not yet watched", s.rejoin("alice"), 0)
	s.hello("alice")
	s.exec(`UPDATE jobs SET greeted_at = now() - interval '1h'`)
	want("known", s.rejoin("alice"), id)
	s.check(s.db.QueryRow(t.Context(), `SELECT id FROM jobs WHERE greeted_at > now() - interval '30m'`).Scan(&id))
	want("another user", s.rejoin("bob"), 0)
	s.claim.Age = time.Hour
	want("older than the scheduler's job", s.rejoin("alice"), 0)
	s.claim.Age = 0
	s.announce(wire.Completed)
	want("over", s.rejoin("alice"), 0)

	id = s.hello("bob")
	want("a mere claim", s.rejoin("bob"), id)
	s.claim.Age = 30 * time.Minute
	want("an earlier start", s.rejoin("bob"), 0)
}
