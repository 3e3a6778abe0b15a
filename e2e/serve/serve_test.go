// Package serve_test starts the server in the ways that people do.
package serve_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
)

func TestItStartsAgainWithItsDataAfterAKill(t *testing.T) {
	t.Parallel()
	s := rig.Serve(t)
	eventstest.Open(t, s.DB(t), eventstest.Incident{Name: "kept"})
	s.Kill(t)
	s.Start(t)
	s.AwaitJob(t, "kept", nil)

	if err := s.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if status := s.Wait(); status != 0 {
		t.Errorf("SIGTERM gave exit status %d", status)
	}
	if _, err := os.Stat(filepath.Join(s.Data, "postgres", "postmaster.pid")); err == nil {
		t.Error("Postgres outlived the server")
	}
}

// logind removes a user's files from /dev/shm when their last session ends.
func TestPostgresKeepsNothingInSharedMemoryFiles(t *testing.T) {
	t.Parallel()
	var backend int
	if err := rig.Serve(t).DB(t).QueryRow(t.Context(), `SELECT pg_backend_pid()`).Scan(&backend); err != nil {
		t.Fatal(err)
	}
	if maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", backend)); err != nil || strings.Contains(string(maps), "/dev/shm/") {
		t.Errorf("%v: Postgres has mapped\n%s", err, maps)
	}
}

func TestHealthzNoticesThatNoConnectionCanBeMade(t *testing.T) {
	t.Parallel()
	s := rig.Serve(t)
	if _, err := s.DB(t).Exec(t.Context(), `ALTER ROLE rankwatch NOLOGIN`); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "/healthz to fail", func() (bool, any) {
		body, err := s.Fetch("/healthz", "text/plain")
		return strings.Contains(string(body), "no new connection"), err
	})
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	env := append(rig.CleanEnv(t), "RANKWATCH_LISTEN=127.0.0.1:0")
	demo := rig.Start(t, env, rig.Path("scripts", "demo", "run"), rig.Binary(t))
	for _, line := range []string{
		`Sign in: +http://127\.0\.0\.1:\d+/`,
		`"heat-healthy".* started`,
		`"heat-hang".* is hung\. Rank 2 `,
		`"heat-crash".* crashed\. Rank 1 .* SIGSEGV`,
	} {
		rig.Eventually(t, line, func() (bool, any) { return regexp.MustCompile(line).MatchString(demo.Stdout()), demo.Stdout() })
	}
	link := regexp.MustCompile(`Sign in: +(\S+)`).FindStringSubmatch(demo.Stdout())[1]
	click := rig.Start(t, nil, "curl", "--noproxy", "*", "--location", "--cookie-jar", "cookies", link)
	if click.Wait() != 0 || !strings.Contains(click.Stdout(), "heat-hang") {
		t.Errorf("the link leads to %s", click.Stdout())
	}
	front := regexp.MustCompile(`^http://[^/]*/`).FindString(link)
	rig.Eventually(t, "the front page to show progress and the straggler", func() (bool, any) {
		look := rig.Start(t, nil, "curl", "--noproxy", "*", "--cookie", filepath.Join(click.Cmd.Dir, "cookies"), front)
		return look.Wait() == 0 && strings.Contains(look.Stdout(), "ends in about") && strings.Contains(look.Stdout(), "keep waiting for rank 3"), look.Stdout()
	})
	if err := demo.Cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if status := demo.Wait(); status != 0 || regexp.MustCompile(`"heat-healthy".* is hung`).MatchString(demo.Stdout()) {
		t.Errorf("the demo ended with status %d", status)
	}
	rig.Eventually(t, "nothing to be left", func() (bool, any) { return len(demo.Descendants()) == 0, demo.Descendants() })
	if strings.TrimSpace(demo.Stderr()) != "" {
		t.Errorf("the demo complained: %s", demo.Stderr())
	}
}
