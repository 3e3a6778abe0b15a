package api_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func (s *site) run(status int, args ...string) string {
	s.t.Helper()
	return finish(s.t, s.command(adminToken, args...), status)
}

func (j *simulated) become(health api.Health, wait time.Duration) {
	j.t.Helper()
	rig.Eventually(j.t, string(health), func() (bool, any) {
		j.beat(wait)
		verdict := get[api.Diagnosis](j.site, "/jobs/%d/diagnosis", j.JobID)
		return verdict.Health == health, verdict
	})
}

func TestCheckHasAStatusForEachHealth(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(adminToken, "ann", "101", "unheard")
	s.open(adminToken, "ann", "102", "healthy").become(api.OK, 0)
	s.open(adminToken, "ann", "103_4", "stalled").become(api.Stalled, time.Minute)
	s.open(adminToken, "ann", "104", "hung").become(api.Hung, 2*time.Hour)

	contains(t, s.run(2, "check", "101"), "unknown: ")
	contains(t, s.run(0, "check", "102"), "ok: ")
	contains(t, s.run(3, "check", "103_4"), "stalled: Rank 2 (n1)")
	same(t, "quiet", s.run(4, "check", "-q", "104"), "")
	contains(t, s.run(1, "check", "999"), `job "999": not found`)
	contains(t, s.run(1, "check", "104", "--cluster", "small"), "not found")
	contains(t, finish(t, s.command("wrong", "check", "104"), 1), "token is not known")
	contains(t, s.run(1, "check", "104", "--server", "http://"+rig.FreeAddress(t, "127.0.0.1")), "reach the server at")
}

func TestANumberThatFitsTwoJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(adminToken, "ann", "2", "over").end()
	s.open(adminToken, "ann", "7", "going")
	s.open(adminToken, "ann", "1", "latest")
	contains(t, s.run(0, "status", "2"), "Job 2 going", `2 is taken for the job "going"; for "over", write slurm:2`)
	contains(t, s.run(0, "status", "1"), "Job 3 latest", `for "over", write id:1`)
	for ref, want := range map[string]string{"slurm:2": "Job 1 over", "id:1": "Job 1 over", "7": "Job 2 going"} {
		if got := s.run(0, "status", ref); !strings.HasPrefix(got, want) || strings.Contains(got, "is taken for") {
			t.Errorf("status %s printed:\n%s", ref, got)
		}
	}
	contains(t, s.run(1, "status", "sge:2"), `job "sge:2": not found`)
}

func TestStatusPutsTroubleFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	contains(t, s.run(0, "status"), "No jobs")
	s.open(adminToken, "ann", "101", "oldest").stall(time.Minute)
	s.open(adminToken, "bob", "102", "middle")
	s.open(adminToken, "ann", "103", "newest").end()

	lines := strings.Split(s.run(0, "status", "--limit", "2"), "\n")
	contains(t, lines[1], "oldest", "stalled", "Rank 2 (n1)")
	contains(t, lines[2], "middle")
	contains(t, lines[3], "There are more")
	same(t, "one user's", strings.Count(s.run(0, "status", "--user", "bob"), "\n"), 2)
	contains(t, s.run(1, "status", "--health", "sick"), "stalled")
	contains(t, s.run(0, "status", "101"), "STALLED: missing rank", "##X#", "MPI_Allreduce #7")

	var status struct {
		Health, Culprits string
		Job              struct{ Name string }
		States           map[string]string
	}
	must(t, json.Unmarshal([]byte(s.run(0, "status", "101", "--json")), &status))
	same(t, "JSON", []string{status.Health, status.Culprits, status.Job.Name, status.States["stuck"]}, []string{"stalled", "2", "oldest", "0-1,3"})
}

func TestStatusWatchRedrawsATerminalUntilTheJobEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(adminToken, "ann", "101", "melt")
	job.become(api.OK, 0)
	cmd := exec.CommandContext(t.Context(), rig.Binary(t), "status", "--watch", "101")
	cmd.Env = append(rig.CleanEnv(t), "RANKWATCH_SERVER="+s.url, "RANKWATCH_TOKEN="+adminToken, "TERM=xterm", "NO_COLOR=1")
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 100})
	must(t, err)
	defer screen.Close()
	defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	await := func(text string) {
		for seen, chunk := "", make([]byte, 4096); !strings.Contains(seen, text); {
			n, err := screen.Read(chunk)
			if seen += string(chunk[:n]); err != nil {
				t.Fatalf("never saw %q in %q: %v", text, seen, err)
			}
		}
	}
	await("\x1b[H")
	job.stall(time.Minute)
	await("##X#")
	job.end()
	await("cancelled after")
	must(t, cmd.Wait())
}

func TestLogsAreSafeForATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(adminToken, "ann", "101", "melt")
	const odd = "\x1b[31mred\x1b[0m \x1b]0;title\a\xff\nno newline"
	job.write(0, wire.Stdout, 0, "one\ntwo\n")
	job.write(1, wire.Stderr, 0, odd)
	job.write(0, wire.Stdout, 9, "three\n")

	same(t, "merged", s.run(0, "logs", "101"), `[0] one
[0] two
[1 stderr] red \xff
[0] [rankwatch: 9 bytes of output are missing here]
[0] three
[1 stderr] no newline
`)
	same(t, "raw", s.run(0, "logs", "101", "--rank", "1", "--raw"), odd)
	same(t, "tail", s.run(0, "logs", "101", "-r", "0", "-n", "1"), "three\n")
	same(t, "one stream", s.run(0, "logs", "101", "-r", "1", "--stream", "stdout"), "")
	contains(t, s.run(1, "logs", "101", "--rank", "4"), "no rank 4: its ranks are 0 to 3")
	contains(t, s.run(1, "logs", "101", "--launch", "9"), "no launch 9")
}

func TestLogsFollowThroughARestartAndANewLaunch(t *testing.T) {
	t.Parallel()
	server, s := serveBinary(t)
	job := s.open(server.Token, "ann", "101", "melt")
	follow, watch := server.Command(t, "logs", "-f", "101"), server.Command(t, "status", "-w")
	job.write(0, wire.Stdout, 0, "before\n")
	job.write(2, wire.Stdout, 0, "Continue? ")
	awaitOutput(t, follow, "[2] Continue? ")
	awaitOutput(t, watch, "melt")

	server.Kill(t)
	awaitOutput(t, follow, "still trying")
	awaitOutput(t, watch, "STALE")
	server.Start(t)
	job.write(0, wire.Stdout, 0, "after\n")
	job.launch = "second"
	job.write(3, wire.Stdout, 0, "again\n")
	job.end()

	contains(t, finish(t, follow, 0), "the last output of ranks", "may be missing")
	contains(t, follow.Stdout(), "[0] before\n[2] Continue? \n[0] after\n==> launch ", ": ./second <==\n[3] again\n")
	same(t, "lines", strings.Count(follow.Stdout(), "\n"), 5)
	must(t, watch.Cmd.Process.Signal(syscall.SIGINT))
	finish(t, watch, 0)
}

func TestLogsFollowLearnsACommandThatComesLate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(adminToken, "ann", "101", "melt")
	job.write(0, wire.Stdout, 0, "one\n")
	job.launch = "second"
	job.beat(0)
	s.exec(`UPDATE launches SET command = '' WHERE key = 'second'`)
	follow := s.command(adminToken, "logs", "-f", "101")
	awaitOutput(t, follow, "one")

	job.beat(0)
	job.launch = "first"
	job.write(0, wire.Stdout, 0, "two\n")
	awaitOutput(t, follow, "two") // so any round that listed the launches before the beat is over
	job.launch = "second"
	job.write(0, wire.Stdout, 0, "three\n")
	job.end()
	contains(t, finish(t, follow, 0), ": ./second <==\n[0] three\n")
}

func TestTokensFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	create := s.command(adminToken, "token", "create", "laptop", "--user", "ann", "--expires", "90d")
	finish(t, create, 0)
	file := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(file, []byte(create.Stdout()), 0o600))
	expiry := get[api.TokenPage](s, "/tokens").Tokens[0].ExpiresAt
	same(t, "its life", time.Until(*expiry).Round(24*time.Hour), 90*24*time.Hour)

	contains(t, s.run(0, "token", "list", "--token-file", file), "laptop", "ann")
	contains(t, s.run(1, "token", "create", "more", "--role", "admin", "--token-file", file), "only an admin", "admin-token")
	contains(t, s.run(0, "token", "create", "browser", "--link", "--token-file", file), s.url+"/signin?code=rwl_")
	contains(t, s.run(1, "token", "create", "more", "--expires", "never", "--token-file", file), "only an admin")
	contains(t, s.run(0, "token", "create", "screen", "--role", "viewer", "--expires", "never"), "It expires: never")
	s.run(0, "token", "revoke", "1")
	contains(t, s.run(1, "status", "--token-file", file), "revoked")
	contains(t, s.run(1, "token", "revoke", "1"), "no token 1")
}
