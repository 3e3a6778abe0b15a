package run

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
)

// site is a server that the subtests of one test share.
type site struct {
	*rig.Server
	db    *pgxpool.Pool
	hello map[rig.MPI]string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Server: rig.Serve(t), hello: map[rig.MPI]string{}}
	s.db = s.DB(t)
	for _, mpi := range rig.Both() {
		s.hello[mpi] = mpi.Compile(t, "testdata/hello.c")[0]
	}
	return s
}

// job is one `rankwatch run`, named after its test, with node-local folders of its own.
type job struct {
	*rig.Process
	site  *site
	t     *testing.T
	local string
}

// run starts `rankwatch run`. Words before it of the form NAME=value are variables.
func (s *site) run(t *testing.T, words ...string) *job {
	t.Helper()
	local := t.TempDir()
	env := slices.Concat(s.Env, []string{"RANKWATCH_SHM=" + local, "RANKWATCH_SPOOL=" + local})
	for strings.Contains(words[0], "=") && !strings.HasPrefix(words[0], "-") {
		env, words = append(env, words[0]), words[1:]
	}
	command := append([]string{rig.Binary(t), "run", "--name", t.Name()}, words...)
	return &job{Process: rig.Start(t, env, command...), site: s, t: t, local: local}
}

func (j *job) await(wanted func(api.Job) bool) api.Job {
	j.t.Helper()
	return j.site.AwaitJob(j.t, j.t.Name(), wanted)
}

func launched(job api.Job) bool { return job.LaunchID != 0 }

// awaitNode waits for the job's latest frame to be as wanted.
func (j *job) awaitNode(what string, wanted func(diagnose.Node) bool) (node diagnose.Node) {
	j.t.Helper()
	launch := j.await(launched).LaunchID
	rig.Eventually(j.t, what, func() (bool, any) {
		latest, err := frames.Latest(j.t.Context(), j.site.db, launch)
		if err != nil || len(latest[launch]) != 1 {
			return false, err
		}
		node = latest[launch][0]
		return wanted(node), node
	})
	return node
}

func (j *job) awaitStored(rank int, stream, want string) {
	j.t.Helper()
	id := j.await(launched).ID
	rig.Eventually(j.t, "the output "+want, func() (bool, any) {
		got := j.site.Output(j.t, id, rank, stream)
		return got == want, got
	})
}

func (j *job) awaitPrinted(text string) {
	j.t.Helper()
	rig.Eventually(j.t, "the job to print "+text, func() (bool, any) { return strings.Contains(j.Stdout(), text), j.Stdout() })
}

// finish wants the job to end with a status, and to leave nothing behind.
func (j *job) finish(status int) {
	j.t.Helper()
	if got := j.Wait(); got != status {
		j.t.Errorf("the status is %d, not %d", got, status)
	}
	rig.Eventually(j.t, "processes and files to go", func() (bool, any) {
		files, _ := filepath.Glob(filepath.Join(j.local, "*"))
		processes := j.Descendants()
		return len(files)+len(processes) == 0, []any{files, processes}
	})
}

func (j *job) answer() {
	j.t.Helper()
	if _, err := j.Stdin.Write([]byte("go on\n")); err != nil {
		j.t.Fatal(err)
	}
}

// stop ends a program that waits for a file of that name.
func (j *job) stop() {
	j.t.Helper()
	if err := os.WriteFile(filepath.Join(j.Cmd.Dir, "stop"), nil, 0o600); err != nil {
		j.t.Fatal(err)
	}
}

const untilStopped = "until [ -e stop ]; do sleep 0.1; done"

// lines sorts what ranks printed in any order, and sets rankwatch's own lines apart.
func lines(text string) (own string, warnings []string) {
	var kept []string
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "rankwatch: ") {
			warnings = append(warnings, line)
		} else {
			kept = append(kept, line)
		}
	}
	slices.Sort(kept)
	return strings.Join(kept, ""), warnings
}
