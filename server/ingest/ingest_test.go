package ingest

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestABatchComesBackOut(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	batch := beats("n1", 1)
	batch.Output = []wire.Chunk{{Launch: "world", Rank: 1, Stream: wire.Stderr, Data: []byte("\x00\xff<b>\n")}}
	s.send(job, batch)

	node := s.latest(job)[0]
	s.want("ranks", node.Frame.Ranks, batch.Frames[0].Ranks)
	s.want("node", []any{node.Name, node.Source, node.Library, node.Settings["UCX_TLS"]}, []any{"n1", wire.FromProbe, "MPICH 4.0.2", "tcp"})
	s.want("rows of ranks", s.query(`SELECT string_agg(concat_ws(' ', rank, node, pid), ',' ORDER BY rank) FROM ranks`), "0 n1 10,1 n1 11")
	s.want("job", s.query(`SELECT concat_ws(' ', owner, j.size, command) FROM jobs j JOIN launches l ON l.id = launch_id`), "ada 2 ./app")
	var text bytes.Buffer
	s.must(output.Select(s.db, s.launchID(job), new(int32(1)), wire.Stderr).WriteBytes(t.Context(), &text))
	s.want("output", text.String(), "\x00\xff<b>\n")

	status, _ := s.post(wire.PathEnd, job.Token, []byte(`{"state": "failed", "exit_code": 3}`))
	s.want("end", status, http.StatusOK)
	s.want("ended", s.query(`SELECT concat_ws(' ', state, exit_code) FROM jobs`), "failed 3")
}

func TestALaunchIsNeverSeenWithoutTheCommandThatCameWithIt(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	_, err := s.db.Exec(t.Context(), `ALTER TABLE launches ADD CHECK (command <> '')`)
	s.must(err)
	status, _ := s.post(wire.PathBatch, s.open(adminToken, "a", "ann").Token, s.encode(beats("n1", 1)))
	s.want("status", status, http.StatusOK)
	s.want("command", s.query(`SELECT command FROM launches`), "./app")
}

func TestResendsThroughTwoServersAreStoredOnce(t *testing.T) {
	db := pgtest.New(t)
	a, b := serve(t, db, Config{}), serve(t, db, Config{})
	job := a.open(adminToken, "a", "ada")
	var senders sync.WaitGroup
	for _, s := range []*server{a, b, a, b} {
		senders.Go(func() {
			for seq := uint64(1); seq <= 10; seq++ {
				batch := beats("n1", seq, seq+1)
				batch.Output = []wire.Chunk{{Launch: "world", Stream: wire.Stdout, Offset: int64(seq - 1), Data: []byte("x")}}
				s.send(job, batch)
			}
		})
	}
	senders.Wait()
	a.want("frames", a.query(`SELECT array_agg(seq ORDER BY seq) FROM frames`), "{1,2,3,4,5,6,7,8,9,10,11}")
	a.want("bytes of output", a.query(`SELECT sum(length(data)) FROM output`), "10")
	a.want("latest", a.latest(job)[0].Frame.Seq, uint64(11))

	restarted := beats("n1", 1)
	restarted.Incarnation = 7
	b.send(job, restarted)
	a.want("a restarted collector counts afresh", a.latest(job)[0].Frame.Seq, uint64(1))
}

func TestABacklogIsDatedByItsAgeAndLeavesTheLatestAlone(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	s.send(job, beats("n1", 7200))
	backlog := beats("n1", 1, 3600)
	backlog.Now = 7200 * time.Second
	s.send(job, backlog)

	latest := s.latest(job)[0]
	s.want("latest", latest.Frame.Seq, uint64(7200))
	nodes, err := frames.At(t.Context(), s.db, s.launchID(job), latest.SampledAt.Add(-30*time.Minute))
	s.must(err)
	s.want("half an hour ago", nodes[0].Frame.Ranks[0].Position, uint64(3600))
	s.want("its age", latest.SampledAt.Sub(nodes[0].SampledAt).Round(10*time.Minute), time.Hour)
	s.want("history has no detail", nodes[0].Frame.Ranks[0].Detail == nil, true)
}

func TestShortAndFullNamesAreOneNode(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	for _, host := range []string{"n1", "N1.east.example.org.", "n1.east", "n1.west.example.org", "10.0.0.1", "10.0.0.2", "n1"} {
		s.send(job, beats(host, 1))
	}
	s.want("nodes", s.query(`SELECT string_agg(node, ' ' ORDER BY id) FROM launch_nodes`), "n1 n1.west.example.org 10.0.0.1 10.0.0.2")
}

func TestBadRequestsNameTheirCauseAndStoreNothing(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	good := s.encode(beats("n1", 1))
	newer := bytes.Clone(good)
	newer[3] = 9
	for _, c := range []struct {
		path, token string
		body        []byte
		status      int
		cause       string
	}{
		{wire.PathBatch, job.Token, nil, 400, "head of a batch"},
		{wire.PathBatch, job.Token, good[:len(good)-1], 400, "cut short"},
		{wire.PathBatch, job.Token, newer, 400, "version 9"},
		{wire.PathBatch, job.Token, make([]byte, wire.MaxBatchBytes+1), 413, "8388608 bytes"},
		{wire.PathBatch, adminToken, good, 403, ""},
		{wire.PathBatch, job.Token + "x", good, 401, ""},
		{wire.PathHello, job.Token, []byte(`{}`), 403, ""},
		{wire.PathHello, adminToken, []byte(`[`), 400, "JSON"},
		{wire.PathHello, adminToken, []byte(`{"job": {"scheduler": "pbs", "user": "ada"}}`), 400, "pbs"},
		{wire.PathEnd, job.Token, []byte(`{"state": "running"}`), 400, "running"},
		{wire.PathEnd, job.Token, []byte(`{"state": "failed", "exit_code": 99999999999}`), 400, "exit code"},
	} {
		request := httptest.NewRequest(http.MethodPost, c.path, bytes.NewReader(c.body))
		request.Header.Set("Authorization", "Bearer "+c.token)
		response := httptest.NewRecorder()
		s.router.ServeHTTP(response, request)
		if response.Code != c.status || !strings.Contains(response.Body.String(), c.cause) {
			t.Errorf("%s: got %d %s, want %d naming %q", c.path, response.Code, response.Body, c.status, c.cause)
		}
	}
	s.want("stored", s.query(`SELECT (SELECT count(*) FROM launches) + (SELECT count(*) FROM frames)`), "0")
	s.want("jobs", s.query(`SELECT string_agg(state, ' ') FROM jobs`), "running")
}

func TestAUserOpensAndWritesOnlyTheirOwnJob(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	_, token, err := s.auth.CreateToken(t.Context(), auth.Principal{Role: auth.RoleAdmin}, api.TokenRequest{Name: "t", User: "bob"})
	s.must(err)
	adas, bobs := s.open(adminToken, "same-key", "ada"), s.open(token, "same-key", "ada")
	s.want("the claim is not believed", s.query(`SELECT owner FROM jobs WHERE id = $1`, bobs.JobID), "bob")
	s.send(adas, beats("n1", 1))
	s.send(bobs, beats("n1", 2))
	s.want("ada's frame", s.latest(adas)[0].Frame.Seq, uint64(1))
}

func TestAHelloToAKnownJobWaitsForNoWriter(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	first := s.open(adminToken, "key", "ada")
	writer, err := s.db.Begin(t.Context())
	s.must(err)
	defer func() { s.must(writer.Rollback(t.Context())) }()
	_, err = s.db.Exec(t.Context(), `UPDATE jobs SET greeted_at = now() + interval '1h'`) // recent, however slow the test
	s.must(err)
	_, err = writer.Exec(t.Context(), `SELECT FROM jobs FOR NO KEY UPDATE`)
	s.must(err)
	s.must(s.registry.turns.Acquire(t.Context(), registrars))
	s.want("the job", s.open(adminToken, "key", "ada").JobID, first.JobID)
}

func TestADeletedJobIsGoneAndSpoilsNoOtherCommit(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	gone, kept := s.open(adminToken, "a", "ada"), s.open(adminToken, "b", "ada")
	s.send(gone, beats("n1", 1))
	_, err := s.db.Exec(t.Context(), `DELETE FROM jobs WHERE id = $1`, gone.JobID)
	s.must(err)
	var senders sync.WaitGroup
	for seq := range uint64(20) {
		batch := beats("n1", seq+2)
		batch.Rosters = nil
		senders.Go(func() { s.send(kept, batch) })
		senders.Go(func() {
			status, _ := s.post(wire.PathBatch, gone.Token, s.encode(batch))
			s.want("status", status, http.StatusGone)
		})
	}
	senders.Wait()
	s.want("latest", s.latest(kept)[0].Frame.Seq, uint64(21))
}
