// Package backup_test runs the manual's backup commands, and opens what earlier releases stored.
package backup_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

var record = flag.String("record", "", "also save the dump as testdata/`NAME`.dump, for a release")

// manual runs the line of docs/backup.md that starts with the program.
func manual(t *testing.T, dir, program string, env ...string) {
	t.Helper()
	text, err := os.ReadFile(rig.Path("docs", "backup.md"))
	line := regexp.MustCompile(`(?m)^(umask 077 && )?` + program + ` .*$`).Find(text)
	if line == nil {
		t.Fatalf("the manual does not run %s: %v", program, err)
	}
	cmd := exec.Command("sh", "-c", string(line))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
}

// serveForGood starts a server whose retention spares an old dump.
func serveForGood(t *testing.T, flags ...string) *rig.Server {
	t.Helper()
	config := filepath.Join(t.TempDir(), "config.yaml")
	const text = "server: {retention: {every_heartbeat: 36500d, heartbeats: 36500d, output: 36500d, events: 36500d, jobs: 36500d}}"
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return rig.Serve(t, append(flags, "--config", config)...)
}

// wantWhole checks that a server shows all of the job that TestBackupAndRestore ran.
func wantWhole(t *testing.T, s *rig.Server) {
	t.Helper()
	job := s.AwaitJob(t, "hang", nil)
	if v := s.Verdict(t, job.ID); job.Size != 4 || !job.State.Over() || !v.Proved || v.Culprits.String() != "2" {
		t.Errorf("the job is %+v with the verdict %+v", job, v)
	}
	for path, want := range map[string]string{
		"/jobs/1/output?rank=2&stream=stdout": "rank 2 pass 9",
		"/jobs/1/ranks":                       `"rank":3`,
		"/jobs/1/profile":                     "MPI_Allreduce",
		"/incidents":                          `"kind":"missing_rank"`,
		"/jobs/1/stacks":                      `"main"`,
	} {
		accept := "application/json"
		if strings.Contains(path, "output") {
			accept = "text/plain"
		}
		if body, err := s.Fetch("/api/v1"+path, accept); err != nil || !strings.Contains(string(body), want) {
			t.Errorf("%s lacks %s: %v\n%s", path, want, err, body)
		}
	}
	follower := s.Command(t, "alerts", "--after", "0")
	rig.Eventually(t, "the stored events", func() (bool, any) { return strings.Contains(follower.Stdout(), "is hung. Rank 2"), follower.Stdout() })
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	s, backup := rig.Serve(t), t.TempDir()
	hang := s.Run(t, "hang", rig.MPICH.Launch(4, rig.MPICH.Compile(t, rig.Case(t, "skipped-allreduce"))...)...)
	s.AwaitJob(t, "hang", func(j api.Job) bool { return j.Health == api.Hung })
	rig.Eventually(t, "the incident's stacks", func() (bool, any) {
		body, err := s.Fetch("/api/v1/jobs/1/stacks", "application/json")
		return strings.Contains(string(body), `"main"`), err
	})
	hang.Stop()
	s.AwaitJob(t, "hang", func(j api.Job) bool { return j.State.Over() })

	// The link keeps the socket's path short, however deep the test's folder is.
	short := filepath.Join(os.TempDir(), "rankwatch-"+s.Token[:10])
	if err := os.Symlink(s.Data, short); err != nil {
		t.Fatal(err)
	}
	defer os.Remove(short)
	manual(t, backup, "pg_basebackup", "DATA="+short, "BACKUP="+backup)
	wantWhole(t, serveForGood(t, "--data", backup))

	outside := pgtest.URL(t)
	manual(t, backup, "pg_dump", "OLD="+s.DatabaseURL(t))
	if dump, err := os.Stat(filepath.Join(backup, "rankwatch.dump")); err != nil || dump.Mode().Perm() != 0o600 {
		t.Errorf("others can read the dump: %v", err)
	}
	manual(t, backup, "pg_restore", "NEW="+outside)
	wantWhole(t, serveForGood(t, "--database-url", outside))
	if *record != "" {
		copyFile(t, filepath.Join(backup, "rankwatch.dump"), filepath.Join("testdata", *record+".dump"))
	}
}

// Each release adds a dump, with -record, and none is ever replaced.
func TestEveryReleasesDumpOpens(t *testing.T) {
	t.Parallel()
	dumps, _ := filepath.Glob(filepath.Join("testdata", "*.dump"))
	if len(dumps) == 0 {
		t.Fatal("there is no dump in testdata")
	}
	for _, dump := range dumps {
		dir, url := t.TempDir(), pgtest.URL(t)
		copyFile(t, dump, filepath.Join(dir, "rankwatch.dump"))
		manual(t, dir, "pg_restore", "NEW="+url)
		wantWhole(t, serveForGood(t, "--database-url", url))
	}
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	if err == nil {
		err = os.WriteFile(to, data, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}
