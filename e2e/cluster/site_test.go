//go:build cluster

package cluster

import (
	"crypto/rand"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// site is a test bed set up as a site's admin would: the server on the
// controller, polling Slurm itself, and `rankwatch poll sge` beside it. Its
// policy spares only the account that submit gives jobs by default.
type site struct {
	*testbed.Bed
	server *rig.Server
	front  string // where a proxy may be put
	// userEnv is all that one user needs for `rankwatch run`.
	userEnv      []string
	hang, ticker map[rig.MPI]string
}

const siteConfig = `
server:
  %s
  auth:
    munge_urls: [https://%s]
  poll:
    - scheduler: slurm
      interval: 1s
  policy:
    action: %s
    after: 5s
    max_requeues: 1
    exclude_accounts: [spared]
`

func newSite(t *testing.T, action wire.Action, settings ...string) *site {
	t.Helper()
	return newSiteWith(t, "stall_after: 2m", action, settings...)
}

func newSiteWith(t *testing.T, threshold string, action wire.Action, settings ...string) *site {
	t.Helper()
	s := &site{Bed: testbed.Up(t, testbed.Both(), settings...)}
	s.serve(t, threshold, action)
	return s
}

// serve takes one more line for the server's settings.
func (s *site) serve(t *testing.T, setting string, action wire.Action) {
	t.Helper()
	s.hang, s.ticker = map[rig.MPI]string{}, map[rig.MPI]string{}
	address := strings.TrimSuffix(s.Head, "1") + "2:8080" // ctl
	s.front = rig.FreeAddress(t, s.Head)
	s.server = &rig.Server{URL: "http://" + address, Token: rand.Text()}
	serve := rig.Start(t, append(s.Env, "RANKWATCH_ADMIN_TOKEN="+s.server.Token), s.AsRoot("ctl",
		s.Binary, "serve", "--listen", address, "--public-url", s.server.URL, "--data", "/var/tmp/rankwatch", "--munge-socket", s.MungeSocket,
		"--config", s.Write(t, "config.yaml", fmt.Sprintf(siteConfig, setting, s.front, action)))...)
	for _, mpi := range rig.Both() {
		s.hang[mpi] = s.Compile(t, mpi, rig.Case(t, "skipped-allreduce"), "hang")
		s.ticker[mpi] = s.Compile(t, mpi, "testdata/ticker.c", "ticker")
	}
	rig.Eventually(t, "the server", func() (bool, any) {
		_, err := s.server.Fetch("/healthz", "text/plain")
		return err == nil, serve.Stderr()
	})
	s.userEnv = s.as(s.token(t, "--role", "user", "--user", testbed.User))
	rig.Start(t, slices.Concat(s.Env, s.as(s.token(t, "--role", "scheduler"))),
		s.AsRoot("ctl", s.Binary, "poll", "sge", "--interval", "1s")...)
}

func (s *site) as(token string) []string {
	return []string{"RANKWATCH_SERVER=" + s.server.URL, "RANKWATCH_TOKEN=" + token}
}

func (s *site) token(t *testing.T, flags ...string) string {
	t.Helper()
	return s.Run(t, slices.Concat(s.as(s.server.Token), []string{s.Binary, "token", "create", rand.Text()}, flags)...)
}

// submit queues a job that is named after the test, and that the policy spares.
func (s *site) submit(t *testing.T, spec testbed.Spec) *testbed.Job {
	t.Helper()
	if spec.Name == "" {
		spec.Name = strings.ReplaceAll(path.Base(path.Dir(t.Name()))+"-"+path.Base(t.Name()), "_", "-")
	}
	if !slices.Contains(spec.Options, "-A") {
		spec.Options = append([]string{"-A", "spared"}, spec.Options...)
	}
	job := s.Submit(t, spec)
	t.Cleanup(func() { s.kill(t, job) })
	return job
}

// run submits a command under `rankwatch run`, on four ranks.
func (s *site) run(t *testing.T, scheduler wire.Scheduler, command string, options ...string) *testbed.Job {
	t.Helper()
	return s.submit(t, testbed.Spec{Scheduler: scheduler, Ranks: 4, Env: s.userEnv, Script: s.Binary + " run -- " + command, Options: options})
}

// runs returns the server's jobs for a submission, oldest first.
func (s *site) runs(t *testing.T, job *testbed.Job) []api.Job {
	t.Helper()
	runs := slices.DeleteFunc(s.server.Jobs(t), func(j api.Job) bool {
		number, _, _ := strings.Cut(j.SchedulerID, "_")
		return j.Scheduler != job.Scheduler || number != job.ID
	})
	slices.Reverse(runs)
	return runs
}

// await waits until a submission has that many runs, all as wanted.
func (s *site) await(t *testing.T, job *testbed.Job, count int, wanted func(api.Job) bool) (runs []api.Job) {
	t.Helper()
	rig.Eventually(t, "job "+job.Name, func() (bool, any) {
		runs = s.runs(t, job)
		return len(runs) == count && !slices.ContainsFunc(runs, func(j api.Job) bool { return !wanted(j) }), runs
	})
	return runs
}

func (s *site) awaitOne(t *testing.T, job *testbed.Job, wanted func(api.Job) bool) api.Job {
	t.Helper()
	return s.await(t, job, 1, wanted)[0]
}

func inState(state wire.JobState) func(api.Job) bool {
	return func(j api.Job) bool { return j.State == state }
}

func healthy(j api.Job) bool {
	return j.State == wire.Running && j.Confirmed && j.Health == api.OK
}
func proved(j api.Job) bool { return j.Confirmed && j.Proved }

func (s *site) ranks(t *testing.T, job, launch int64) []api.Rank {
	t.Helper()
	var page api.RankPage
	s.server.Get(t, fmt.Sprintf("/jobs/%d/ranks?launch=%d", job, launch), &page)
	return page.Ranks
}

// awaitRanks waits until that many ranks of a job are all in one state.
func (s *site) awaitRanks(t *testing.T, job api.Job, count int, state api.RankState) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(count, " ranks to be ", state), func() (bool, any) {
		ranks := s.ranks(t, job.ID, job.LaunchID)
		return len(ranks) == count && !slices.ContainsFunc(ranks, func(r api.Rank) bool { return r.State != state }), ranks
	})
}

func (s *site) launches(t *testing.T, job int64) []api.Launch {
	t.Helper()
	var page api.LaunchPage
	s.server.Get(t, fmt.Sprintf("/jobs/%d/launches", job), &page)
	return page.Launches
}

// wantNoIncident overlooks those from before a time, when a launch on a busy
// machine may have been slow to start.
func (s *site) wantNoIncident(t *testing.T, job int64, since time.Time) {
	t.Helper()
	var page api.IncidentPage
	s.server.Get(t, fmt.Sprint("/incidents?job=", job), &page)
	if slices.ContainsFunc(page.Incidents, func(i api.Incident) bool { return i.OpenedAt.After(since) }) {
		t.Errorf("a healthy job has incidents: %+v", page.Incidents)
	}
}

// wantHangDiagnosed checks a job that runs skipped-allreduce, and then kills it.
func (s *site) wantHangDiagnosed(t *testing.T, submitted *testbed.Job) {
	t.Helper()
	job := s.awaitOne(t, submitted, proved)
	if job.Kind != api.MissingRank || job.Culprits.String() != "2" || job.Size != 4 {
		t.Errorf("the verdict is %s on ranks %s of %d: %s", job.Kind, job.Culprits, job.Size, job.Summary)
	}
	if job.User != testbed.User || job.Name != submitted.Name || job.Account != "spared" || !slices.Equal(job.Nodes, testbed.Nodes()) {
		t.Errorf("the job is %+v", job)
	}
	if launches := s.launches(t, job.ID); len(launches) != 1 {
		t.Errorf("the launches are %+v", launches)
	}
	var nodes api.JobNodes
	s.server.Get(t, fmt.Sprintf("/jobs/%d/nodes", job.ID), &nodes)
	if len(nodes.Nodes) != 3 || slices.ContainsFunc(nodes.Nodes, func(n api.LaunchNode) bool { return !strings.Contains(n.Library, "MPI") }) {
		t.Errorf("the nodes are %+v", nodes)
	}
	s.awaitOutput(t, job.ID, 3, "rank 3 pass 9:")

	s.kill(t, submitted)
	s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Cancelled && j.IncidentID == 0 })
}

func (s *site) awaitOutput(t *testing.T, job int64, rank int, text string) (out string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%q from rank %d", text, rank), func() (bool, any) {
		out = s.server.Output(t, job, rank, "stdout")
		return strings.Contains(out, text), out
	})
	return out
}

// awaitNone waits until a shell command lists nothing on any node.
func (s *site) awaitNone(t *testing.T, list string) {
	t.Helper()
	for _, node := range testbed.Nodes() {
		rig.Eventually(t, node+" to be clean", func() (bool, any) {
			left, err := s.Try(nil, s.AsRoot(node, "sh", "-c", list)...)
			return err == nil && left == "", fmt.Sprint(left, err)
		})
	}
}

func (s *site) wantNothingLeft(t *testing.T) {
	t.Helper()
	s.awaitNone(t, `ps -e -o pid,comm,args | awk '$2 ~ /^(rankwatch|output-relay)/'
		find /dev/shm /tmp /var/tmp -maxdepth 2 -name 'rankwatch-[0-9]*' -exec ls -lR {} +`)
}

func folderPattern(job api.Job) string {
	return "rankwatch-*-" + identity.Digest(wire.Job{Scheduler: job.Scheduler, SchedulerID: job.SchedulerID, Attempt: job.Attempt})
}

// awaitSettled waits out a job's first moments, in which a kill leaves a folder.
func (s *site) awaitSettled(t *testing.T, submitted *testbed.Job) {
	t.Helper()
	for _, job := range s.runs(t, submitted) {
		if job.Watched && job.State == wire.Running {
			s.awaitNone(t, "find /dev/shm -maxdepth 1 -name '"+folderPattern(job)+"'")
		}
	}
}

// kill cancels a job once it has settled.
func (s *site) kill(t *testing.T, submitted *testbed.Job) {
	t.Helper()
	if !t.Failed() {
		s.awaitSettled(t, submitted)
	}
	submitted.Cancel()
}

// together runs subtests three at a time, since they mostly wait.
func together(t *testing.T, name string, tests map[string]func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		var group errgroup.Group
		group.SetLimit(3)
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			group.Go(func() error {
				t.Run(name, tests[name])
				return nil
			})
		}
		_ = group.Wait() // failures go to t
	})
}
