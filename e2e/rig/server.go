package rig

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/endpoint"
)

// Server is `rankwatch serve`, with its private Postgres unless a flag names another.
type Server struct {
	*Process
	URL   string
	Token string // the admin's
	Data  string
	// Fingerprint is that of a certificate that the server made.
	Fingerprint string
	// Env points clients and jobs at this server.
	Env []string

	command []string
	env     []string
}

// Serve starts a server on a free port of the loopback, with extra flags.
func Serve(t testing.TB, flags ...string) *Server {
	t.Helper()
	return ServeOn(t, "127.0.0.1", flags...)
}

// ServeOn is Serve on another address of this machine, such as the test bed's bridge.
func ServeOn(t testing.TB, host string, flags ...string) *Server {
	t.Helper()
	address := FreeAddress(t, host)
	s := &Server{URL: "http://" + address, Token: rand.Text() + rand.Text(), Data: filepath.Join(t.TempDir(), "data")}
	clean := CleanEnv(t)
	s.env = append(slices.Clone(clean), "RANKWATCH_ADMIN_TOKEN="+s.Token)
	s.Env = slices.Clip(append(clean, "RANKWATCH_SERVER="+s.URL, "RANKWATCH_TOKEN="+s.Token))
	s.command = append([]string{Binary(t), "serve", "--listen", address, "--public-url", s.URL, "--data", s.Data}, flags...)
	s.Start(t)
	return s
}

// FreeAddress finds a port below those that the kernel gives to outgoing
// connections, so that it stays free while a server restarts.
func FreeAddress(t testing.TB, host string) string {
	t.Helper()
	for range 100 {
		var random [2]byte
		rand.Read(random[:])
		address := net.JoinHostPort(host, fmt.Sprint(10000+(int(random[0])<<8|int(random[1]))%20000))
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatalf("found no free port on %s", host)
	return ""
}

// Start starts the server, again after Stop or Kill, and waits until it is ready.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	s.Process = Start(t, s.env, s.command...)
	Eventually(t, "the server to be ready", func() (bool, any) {
		if s.Exited() {
			t.Fatalf("the server ended: %s", s.Stderr())
		}
		_, err := s.Fetch("/healthz", "text/plain")
		return err == nil, err
	})
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	if err := s.Cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	s.Wait()
}

// DatabaseURL is the address of the server's private Postgres.
func (s *Server) DatabaseURL(t testing.TB) string {
	t.Helper()
	// By descriptor, because a test's folder can be too deep for a socket's address.
	dir, err := os.Open(filepath.Join(s.Data, "postgres"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	return fmt.Sprintf("postgres:///postgres?user=rankwatch&host=/proc/%d/fd/%d", os.Getpid(), dir.Fd())
}

// DB connects to the server's private Postgres.
func (s *Server) DB(t testing.TB) *pgxpool.Pool {
	t.Helper()
	db, err := pgxpool.New(t.Context(), s.DatabaseURL(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

// SignInLink returns a link that signs one browser in as the admin.
func (s *Server) SignInLink(t testing.TB) string {
	t.Helper()
	command := s.Command(t, "signin")
	if command.Wait() != 0 {
		t.Fatal(command.Stderr())
	}
	return strings.TrimSpace(command.Stdout())
}

// Fetch gets a path as the admin. Any status but 200 is an error.
func (s *Server) Fetch(path, accept string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, s.URL+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+s.Token)
	request.Header.Set("Accept", accept)
	direct, err := endpoint.Endpoint{Fingerprint: s.Fingerprint}.Connect()
	if err != nil {
		return nil, err
	}
	direct.HTTP.Timeout, direct.HTTP.CheckRedirect = Patience, nil
	reply, err := direct.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, reply.Status, body)
	}
	return body, err
}

// Get reads a route under /api/v1 into a value.
func (s *Server) Get(t testing.TB, path string, into any) {
	t.Helper()
	body, err := s.Fetch("/api/v1"+path, "application/json")
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Run starts `rankwatch run --name name -- command...` against this server.
func (s *Server) Run(t testing.TB, name string, command ...string) *Process {
	t.Helper()
	return s.Command(t, append([]string{"run", "--name", name, "--"}, command...)...)
}

// Command starts rankwatch with any arguments against this server.
func (s *Server) Command(t testing.TB, args ...string) *Process {
	t.Helper()
	return Start(t, s.Env, append([]string{Binary(t)}, args...)...)
}

// Jobs lists the jobs, newest first.
func (s *Server) Jobs(t testing.TB) []api.Job {
	t.Helper()
	var page struct{ Jobs []api.Job }
	s.Get(t, "/jobs", &page)
	return page.Jobs
}

// AwaitJob waits for the newest job of that name to be as wanted; nil wants any.
func (s *Server) AwaitJob(t testing.TB, name string, wanted func(api.Job) bool) (job api.Job) {
	t.Helper()
	Eventually(t, "job "+name, func() (bool, any) {
		jobs := s.Jobs(t)
		i := slices.IndexFunc(jobs, func(j api.Job) bool { return j.Name == name })
		if i < 0 {
			return false, jobs
		}
		job = jobs[i]
		return wanted == nil || wanted(job), job
	})
	return job
}

// Verdict returns a job's diagnosis.
func (s *Server) Verdict(t testing.TB, jobID int64) (verdict api.Verdict) {
	t.Helper()
	s.Get(t, fmt.Sprintf("/jobs/%d/diagnosis", jobID), &verdict)
	return verdict
}

// AwaitVerdict waits for a job's diagnosis to be as wanted.
func (s *Server) AwaitVerdict(t testing.TB, jobID int64, wanted func(api.Verdict) bool) (verdict api.Verdict) {
	t.Helper()
	Eventually(t, fmt.Sprint("the verdict on job ", jobID), func() (bool, any) {
		verdict = s.Verdict(t, jobID)
		return wanted(verdict), verdict
	})
	return verdict
}

// Output returns what is stored of a rank's "stdout" or "stderr".
func (s *Server) Output(t testing.TB, jobID int64, rank int, stream string) string {
	t.Helper()
	body, err := s.Fetch(fmt.Sprintf("/api/v1/jobs/%d/output?rank=%d&stream=%s", jobID, rank, stream), "text/plain")
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}
