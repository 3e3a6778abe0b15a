package ingest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
)

const adminToken = "an-admin-token-for-tests"

// server is ingest behind real HTTP, on real Postgres.
type server struct {
	*Ingest
	t      *testing.T
	url    string
	router http.Handler
}

func serve(t *testing.T, db *pgxpool.Pool, config Config) *server {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	guard, err := auth.New(t.Context(), db, auth.Config{AdminToken: adminToken}, log)
	if err != nil {
		t.Fatal(err)
	}
	in := New(db, guard, config, log)
	router := chi.NewRouter()
	in.Mount(router)
	web := httptest.NewServer(router)
	var running sync.WaitGroup
	running.Go(func() { _ = in.Run(t.Context()) })
	t.Cleanup(func() { web.Close(); running.Wait() })
	return &server{in, t, web.URL, router}
}

func (s *server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) want(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// post may be called from any goroutine.
func (s *server) post(path, token string, body []byte) (status int, answer string) {
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, s.url+path, bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (s *server) open(token, key, user string) (welcome wire.Welcome) {
	s.t.Helper()
	body, err := json.Marshal(wire.Hello{Job: wire.Job{Scheduler: wire.NoScheduler, Key: key, User: user}})
	s.must(err)
	status, answer := s.post(wire.PathHello, token, body)
	if status != http.StatusOK {
		s.t.Fatalf("hello: %d %s", status, answer)
	}
	s.must(json.Unmarshal([]byte(answer), &welcome))
	return welcome
}

func (s *server) encode(b *wire.Batch) []byte {
	body, err := wire.EncodeBatch(b)
	if err != nil {
		s.t.Error(err)
	}
	return body
}

// send retries as a collector does.
func (s *server) send(job wire.Welcome, b *wire.Batch) {
	s.t.Helper()
	body := s.encode(b)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		status, answer := s.post(wire.PathBatch, job.Token, body)
		if status == http.StatusOK {
			return
		}
		if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable || time.Now().After(deadline) {
			s.t.Errorf("batch: %d %s", status, answer)
			return
		}
	}
}

func (s *server) query(sql string, args ...any) (text string) {
	s.t.Helper()
	s.must(s.db.QueryRow(s.t.Context(), "SELECT coalesce(("+sql+")::text, '')", args...).Scan(&text))
	return text
}

func (s *server) launchID(job wire.Welcome) (id int64) {
	s.t.Helper()
	s.must(s.db.QueryRow(s.t.Context(), `SELECT id FROM launches WHERE job_id = $1`, job.JobID).Scan(&id))
	return id
}

func (s *server) latest(job wire.Welcome) []diagnose.Node {
	s.t.Helper()
	id := s.launchID(job)
	nodes, err := frames.Latest(s.t.Context(), s.db, id)
	s.must(err)
	return nodes[id]
}

// beats is a batch from a node whose ranks 0 and 1 are at position seq in the
// frame of second seq. It is sent at the second of its last frame.
func beats(node string, seqs ...uint64) *wire.Batch {
	b := &wire.Batch{Node: node, Incarnation: 1 << 63, Rosters: []wire.Roster{{
		Launch: "world", Size: 2, Command: "./app", Source: wire.FromProbe, Library: "MPICH 4.0.2",
		Settings: map[string]string{"UCX_TLS": "tcp"}, Members: []wire.Member{{Rank: 0, PID: 10}, {Rank: 1, PID: 11}},
	}}}
	for _, seq := range seqs {
		b.Now = time.Duration(seq) * time.Second
		frame := wire.Frame{Launch: "world", Seq: seq, At: b.Now, Interval: time.Second}
		for rank := range int32(2) {
			frame.Ranks = append(frame.Ranks, wire.Rank{
				Rank: rank, Phase: wire.Active, Activity: wire.Activity{Call: "MPI_Bcast", Comm: wire.World, Position: seq},
				Detail: &wire.Detail{Comms: []wire.Comm{{ID: wire.World, Size: 2, Rank: rank, Position: seq}}},
			})
		}
		b.Frames = append(b.Frames, frame)
	}
	return b
}
