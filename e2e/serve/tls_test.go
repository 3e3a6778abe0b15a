package serve_test

import (
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const adminToken = "an-admin-token-for-tests"

// serveWidely starts a server on all addresses, and returns what it printed. It is reached
// only through the loopback.
func serveWidely(t *testing.T, database, port string, flags ...string) (*rig.Process, string) {
	t.Helper()
	env := append(rig.CleanEnv(t), "RANKWATCH_ADMIN_TOKEN="+adminToken, "RANKWATCH_DATABASE_URL="+database)
	p := rig.Start(t, env, append([]string{rig.Binary(t), "serve", "--listen", "0.0.0.0:" + port}, flags...)...)
	rig.Eventually(t, "the server", func() (bool, any) {
		answer := rig.Start(t, nil, "curl", "--noproxy", "*", "--silent", "http://127.0.0.1:"+port+"/healthz")
		return answer.Wait() == 0 && strings.Contains(p.Stdout(), "serving"), p.Stderr()
	})
	return p, p.Stdout()
}

func freePort(t *testing.T) string {
	_, port, _ := net.SplitHostPort(rig.FreeAddress(t, "0.0.0.0"))
	return port
}

func TestBeyondTheLoopbackItMakesAndKeepsACertificate(t *testing.T) {
	t.Parallel()
	database, port := pgtest.URL(t), freePort(t)
	first, printed := serveWidely(t, database, port)
	settings := regexp.MustCompile(`export RANKWATCH_SERVER=https://\S+:` + port + ` (RANKWATCH_FINGERPRINT=\S+)\n`).FindStringSubmatch(printed)
	if settings == nil {
		t.Fatalf("it printed %q", printed)
	}
	first.Stop()
	serveWidely(t, database, port)

	s := rig.Server{
		URL: "https://127.0.0.1:" + port, Token: adminToken, Fingerprint: strings.TrimPrefix(settings[1], "RANKWATCH_FINGERPRINT="),
		Env: append(rig.CleanEnv(t), "RANKWATCH_SERVER=https://127.0.0.1:"+port, "RANKWATCH_TOKEN="+adminToken),
	}
	s.Command(t, append([]string{"--fingerprint", s.Fingerprint, "run", "--name", "pinned", "--"}, rig.MPICH.Launch(1, "echo", "hello")...)...).Wait()
	rig.Eventually(t, "the output", func() (bool, any) { return s.Output(t, s.AwaitJob(t, "pinned", nil).ID, 0, "stdout") == "hello\n", nil })

	for want, flags := range map[string][]string{
		"give the --fingerprint":        nil,
		"does not have the fingerprint": {"--fingerprint", "sha256//" + strings.Repeat("A", 43) + "="},
		"not one such as":               {"--fingerprint", "ab:cd"},
		"if it serves HTTPS":            {"--server", "http://127.0.0.1:" + port},
	} {
		if status := s.Command(t, append(flags, "status")...); status.Wait() != 1 || !strings.Contains(status.Stderr(), want) {
			t.Errorf("with %q, want %q: %s", flags, want, status.Stderr())
		}
	}
}

func TestPlainHTTPMustBeAskedFor(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	for public, plain := range map[string]bool{
		"http://head:PORT": true, "https://proxy": true, "https://proxy:PORT/rankwatch": true, "https://head:PORT": false,
	} {
		port := freePort(t)
		p, _ := serveWidely(t, database, port, "--public-url", strings.Replace(public, "PORT", port, 1))
		s := rig.Server{URL: "http://127.0.0.1:" + port}
		if _, err := s.Fetch("/healthz", "text/plain"); (err == nil) != plain {
			t.Errorf("with the public URL %s, plain HTTP gives %v", public, err)
		}
		p.Stop()
	}
}
