// Package api tests the REST API, who may use which route, and the commands that
// people type, against the whole server.
package api_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const adminToken = "an-admin-token-for-tests"

// site is the whole server, run inside the test.
type site struct {
	t      *testing.T
	url    string
	db     *pgxpool.Pool
	router chi.Router
}

func newSite(t *testing.T) *site { return newSiteOn(t, pgtest.New(t), server.Config{}) }

func newSiteOn(t *testing.T, db *pgxpool.Pool, config server.Config) *site {
	t.Helper()
	config.Auth.AdminToken = adminToken
	config.StallAfter, config.HungAfter = 30*time.Second, time.Hour
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	listener := httptest.NewUnstartedServer(nil)
	config.Auth.DirectURLs = []string{"http://" + listener.Listener.Addr().String()}
	whole, err := server.New(ctx, db, config, "http://rankwatch.test", slog.New(slog.NewTextHandler(t.Output(), nil)))
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- whole.Run(ctx) }()
	listener.Config.Handler, listener.Config.BaseContext = whole.Handler, func(net.Listener) context.Context { return ctx }
	listener.Start()
	t.Cleanup(func() {
		stop()
		listener.CloseClientConnections()
		listener.Close()
		if err := <-stopped; err != nil && !errors.Is(err, context.Canceled) {
			t.Errorf("the server stopped with: %v", err)
		}
	})
	return &site{t, listener.URL, db, whole.Router}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t testing.TB, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// try sends one request, following no redirect. A body that is not bytes goes as JSON.
func (s *site) try(ctx context.Context, token, method, path string, body any, headers ...string) (answer, error) {
	encoded, isBytes := body.([]byte)
	if !isBytes && body != nil {
		encoded, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(encoded))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}, err
}

func (s *site) send(token, method, path string, body any, headers ...string) answer {
	s.t.Helper()
	got, err := s.try(s.t.Context(), token, method, path, body, headers...)
	must(s.t, err)
	return got
}

// call sends a request that must succeed, and decodes the answer.
func call[T any](s *site, token, method, path string, body any) (into T) {
	s.t.Helper()
	got := s.send(token, method, path, body)
	if got.status >= http.StatusMultipleChoices {
		s.t.Fatalf("%s %s: %d %s", method, path, got.status, got.body)
	}
	must(s.t, json.Unmarshal([]byte(got.body), &into))
	return into
}

// get reads a path under /api/v1 as the admin.
func get[T any](s *site, format string, args ...any) T {
	s.t.Helper()
	return call[T](s, adminToken, http.MethodGet, api.Root+fmt.Sprintf(format, args...), nil)
}

func (s *site) token(role auth.Role, user string) string {
	s.t.Helper()
	return call[api.NewToken](s, adminToken, http.MethodPost, "/api/v1/tokens", api.TokenRequest{Name: "test", Role: role, User: user}).Secret
}

func (s *site) exec(sql string, args ...any) {
	s.t.Helper()
	_, err := s.db.Exec(s.t.Context(), sql, args...)
	must(s.t, err)
}

// command starts the real binary as a client of the site.
func (s *site) command(token string, args ...string) *rig.Process {
	env := append(rig.CleanEnv(s.t), "RANKWATCH_SERVER="+s.url, "RANKWATCH_TOKEN="+token)
	return rig.Start(s.t, env, append([]string{rig.Binary(s.t)}, args...)...)
}

// finish waits for a command to exit with a status, and returns all that it printed.
func finish(t testing.TB, p *rig.Process, status int) string {
	t.Helper()
	if got := p.Wait(); got != status {
		t.Errorf("%q exited with %d, not %d:\n%s%s", p.Cmd.Args[1:], got, status, p.Stdout(), p.Stderr())
	}
	return p.Stdout() + p.Stderr()
}

func awaitOutput(t testing.TB, p *rig.Process, text string) {
	t.Helper()
	rig.Eventually(t, text, func() (bool, any) {
		exited, all := p.Exited(), p.Stdout()+p.Stderr()
		if exited && !strings.Contains(all, text) {
			t.Fatalf("%q ended without printing %q:\n%s", p.Cmd.Args, text, all)
		}
		return strings.Contains(all, text), all
	})
}

// simulated is a job of four simulated ranks, reported over the real protocol.
type simulated struct {
	*site
	wire.Welcome
	launch    string
	seq       uint64
	written   map[string]int64
	lastOrder int64
}

// open says hello for a Slurm job, as whoever the token is.
func (s *site) open(token, user, schedulerID, name string) *simulated {
	s.t.Helper()
	job := wire.Job{Cluster: "big", Scheduler: slurm.Name, SchedulerID: schedulerID, User: user, Name: name, Partition: "batch"}
	welcome := call[wire.Welcome](s, token, http.MethodPost, wire.PathHello, wire.Hello{Job: job})
	return &simulated{site: s, Welcome: welcome, launch: "first", written: map[string]int64{}}
}

func (j *simulated) report(batch wire.Batch) {
	j.t.Helper()
	batch.Node, batch.Incarnation = "n1", 1
	batch.Rosters = []wire.Roster{{
		Launch: j.launch, Size: 4, Command: "./" + j.launch, Source: wire.FromProbe, Library: "MPICH 4.0.2",
		Members: []wire.Member{{Rank: 0, PID: 100}, {Rank: 1, PID: 101}, {Rank: 2, PID: 102}, {Rank: 3, PID: 103}},
	}}
	encoded, err := wire.EncodeBatch(&batch)
	must(j.t, err)
	call[wire.Ack](j.site, j.Token, http.MethodPost, wire.PathBatch, encoded)
}

// beat reports that rank 2 is stopped and that the others have waited that long
// for it. With no wait, all four are running.
func (j *simulated) beat(wait time.Duration) {
	j.t.Helper()
	j.seq++
	frame := wire.Frame{Launch: j.launch, Seq: j.seq, Interval: time.Minute}
	for i := range int32(4) {
		rank := wire.Rank{
			Rank: i, Phase: wire.Active, State: wire.ProcRunning, CPU: 99, RSSMiB: 64, Idle: wait, SinceOutput: wait, SinceFileIO: wait,
			Activity: wire.Activity{Call: "MPI_Allreduce", Kind: wire.Collective, Comm: wire.World, Position: 7, For: wait},
		}
		if i == 2 && wait > 0 {
			rank.State, rank.SinceCPU, rank.Activity = wire.ProcStopped, wait, wire.Activity{Comm: wire.World, Position: 6, For: wait}
		}
		rank.Detail = &wire.Detail{Comms: []wire.Comm{{ID: wire.World, Size: 4, Rank: i, Position: rank.Position}}}
		frame.Ranks = append(frame.Ranks, rank)
	}
	j.report(wire.Batch{Frames: []wire.Frame{frame}})
}

// stall reports a wait until the server has opened an incident, and returns its id.
func (j *simulated) stall(wait time.Duration) (incidentID int64) {
	j.t.Helper()
	rig.Eventually(j.t, "an incident", func() (bool, any) {
		j.beat(wait)
		job := get[struct {
			IncidentID int64 `json:"incident_id"`
		}](j.site, "/jobs/%d", j.JobID)
		incidentID = job.IncidentID
		return incidentID != 0, job
	})
	return incidentID
}

// write reports output that follows a gap of that many bytes.
func (j *simulated) write(rank int32, stream wire.Stream, gap int64, text string) {
	j.t.Helper()
	key := fmt.Sprint(j.launch, rank, stream)
	offset := j.written[key] + gap
	j.written[key] = offset + int64(len(text))
	j.report(wire.Batch{Output: []wire.Chunk{{Launch: j.launch, Rank: rank, Stream: stream, Offset: offset, Data: []byte(text)}}})
}

func (j *simulated) end() {
	j.exec(`UPDATE jobs SET state = 'cancelled', ended_at = now() WHERE id = $1`, j.JobID)
}
