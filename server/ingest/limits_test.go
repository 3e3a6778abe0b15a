package ingest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func (s *server) wantRefusal(path, token string, body []byte, status int, cause string) {
	s.t.Helper()
	if got, answer := s.post(path, token, body); got != status || !strings.Contains(answer, cause) {
		s.t.Errorf("got %d %s, want %d naming %q", got, answer, status, cause)
	}
}

func TestAFullJobTakesNoMoreLaunchesOrNodesButThoseItHasGoOn(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	s.send(job, beats("n1", 1))
	_, err := s.db.Exec(t.Context(), `
		INSERT INTO launch_nodes (launch_id, node, host, source) SELECT $1, 'x' || n, 'x' || n, 'probe' FROM generate_series(2, $2) n`,
		s.launchID(job), jobs.MaxNodes)
	s.must(err)
	_, err = s.db.Exec(t.Context(), `
		INSERT INTO launches (job_id, key, started_at) SELECT $1, n, now() FROM generate_series(2, $2) n`, job.JobID, jobs.MaxLaunches)
	s.must(err)

	s.wantRefusal(wire.PathBatch, job.Token, s.encode(beats("n2", 1)), http.StatusUnprocessableEntity, "65536 for each launch")
	another := &wire.Batch{Node: "n1", Rosters: []wire.Roster{{Launch: "another", Source: wire.FromProbe}}}
	s.wantRefusal(wire.PathBatch, job.Token, s.encode(another), http.StatusUnprocessableEntity, "100000 for each job")
	s.send(job, beats("n1", 2))
	s.want("frames", s.query(`SELECT array_agg(seq ORDER BY seq) FROM frames`), "{1,2}")
}

func TestAUserWhoSaysHelloTooOftenHoldsNobodyElseUp(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	for range 10 { // puts the user minutes in debt
		s.hellos.of("ada").ReserveN(time.Now(), helloBurst)
	}
	s.wantRefusal(wire.PathHello, adminToken, []byte(`{"job": {"user": "ada"}}`), http.StatusTooManyRequests, "500 a second for each user")
	s.open(adminToken, "b", "bob")
}

func TestHeartbeatsPassWhileLargeRequestsFillTheirMemory(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	_, err := s.bodyMemory.Take("", bodyMemory)
	s.must(err)
	s.wantRefusal(wire.PathBatch, job.Token, make([]byte, smallBody+1), http.StatusServiceUnavailable, "too many large requests")
	s.send(job, beats("n1", 1))
	s.want("its nodes", len(s.latest(job)), 1)
}

func TestOneUsersLargeRequestsLeaveRoomForOthers(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	greedy, other := s.open(adminToken, "a", "ada"), s.open(adminToken, "b", "bob")
	_, err := s.bodyMemory.Take("ada", bodyMemory/usersPart)
	s.must(err)
	large := make([]byte, smallBody+1)
	s.wantRefusal(wire.PathBatch, greedy.Token, large, http.StatusTooManyRequests, "of this user's")
	s.wantRefusal(wire.PathBatch, other.Token, large, http.StatusBadRequest, "malformed")
	s.send(greedy, beats("n1", 1))
}
