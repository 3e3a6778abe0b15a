package api_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/retention"
)

// spreadOutput stalls the job, and has what it printed in every table that can hold that.
func (j *simulated) spreadOutput() {
	j.t.Helper()
	j.write(2, wire.Stdout, 0, printed+"\n")
	incident := j.stall(time.Minute)
	j.exec(`
		INSERT INTO actions (job_id, incident_id, cluster, scheduler, scheduler_id, attempt, owner, started_at, action, dry_run, state, evidence, due_at, settled_at)
		SELECT job_id, id, 'big', 'slurm', '11', 0, 'ann', now(), 'cancel', true, 'dry_run', verdict, now(), now() FROM incidents WHERE id = $1`, incident)
	j.answerStacks()
	same(j.t, "the tables with output", j.tablesHolding(printed), "actions incidents launches output stack_requests")
}

// answerStacks waits for an order for stacks, and for the tree that is made of its answer.
func (j *simulated) answerStacks() {
	j.t.Helper()
	var orders wire.Orders
	rig.Eventually(j.t, "an order", func() (bool, any) {
		orders = call[wire.Orders](j.site, j.Token, "GET", fmt.Sprint(wire.PathOrders, "?after=", j.lastOrder), nil)
		return len(orders.Orders) > 0, orders
	})
	j.lastOrder = orders.Orders[0].ID
	thread := wire.ThreadStack{TID: 102, Samples: 1, Frames: []wire.StackFrame{{Site: wire.Site{Function: "main"}}}}
	report, err := wire.EncodeStacks(wire.StackReport{
		Order: j.lastOrder, Node: "n1", Stacks: []wire.Stack{{Rank: 2, Threads: []wire.ThreadStack{thread}, Stdout: []byte(printed)}},
	})
	must(j.t, err)
	same(j.t, "the answer to stacks", j.send(j.Token, "POST", wire.PathStacks, report).status, http.StatusNoContent)
	rig.Eventually(j.t, "the tree", func() (finished bool, saw any) {
		err := j.db.QueryRow(j.t.Context(), `SELECT finished_at IS NOT NULL FROM stack_requests WHERE id = $1`, j.lastOrder).Scan(&finished)
		return finished, err
	})
}

// tablesHolding searches every column of every table, bytes too.
func (s *site) tablesHolding(text string) string {
	s.t.Helper()
	rows, _ := s.db.Query(s.t.Context(), `SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename !~ '^frames_' ORDER BY 1`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(s.t, err)
	var holding []string
	for _, table := range tables {
		var holds bool
		must(s.t, s.db.QueryRow(s.t.Context(), `SELECT EXISTS (SELECT FROM `+table+` t WHERE t::text ~ $1)`, fmt.Sprintf("%s|%x", text, text)).Scan(&holds))
		if holds {
			holding = append(holding, table)
		}
	}
	return strings.Join(holding, " ")
}

func TestSchedulerAndMetricsTokensReadNoOutput(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(adminToken, "ann", "11", "melt").spreadOutput()
	scheduler := s.token(auth.RoleScheduler, "")
	for _, path := range []string{"/jobs/1/diagnosis", "/incidents", "/incidents/1", "/actions"} {
		got := s.send(scheduler, "GET", api.Root+path, nil).body
		if !strings.Contains(got, `"culprits":"2"`) || strings.Contains(got, printed) {
			t.Errorf("to the scheduler, %s is %s", path, got)
		}
		contains(t, s.send(adminToken, "GET", api.Root+path, nil).body, printed)
	}
	contains(t, finish(t, s.command(scheduler, "check", "11"), 3), "stalled")
	contains(t, finish(t, s.command(scheduler, "logs", "11"), 1), "may not")
	contains(t, finish(t, s.command(scheduler, "stacks", "11"), 1), "may not")

	metrics := s.token("metrics", "")
	contains(t, s.send(metrics, "GET", "/metrics", nil).body, "rankwatch_jobs")
	same(t, "its cookie", s.signIn(metrics), "")
}

func TestOwnerDeletesAJobsOutputWhileItRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ann := s.token(auth.RoleUser, "ann")
	job, other := s.open(ann, "ann", "11", "melt"), s.open(ann, "ann", "12", "other")
	job.spreadOutput()
	other.write(0, wire.Stdout, 0, "kept\n")
	contains(t, finish(t, s.command(s.token(auth.RoleUser, "bob"), "delete-output", "id:1"), 1), "not found")
	finish(t, s.command(ann, "delete-output", "slurm:11"), 0)
	contains(t, finish(t, s.command(ann, "logs", "slurm:11"), 0), "deleted by ann")

	// Neither the job, nor new stacks, nor what the judge remembers brings any back.
	job.write(2, wire.Stdout, 0, printed+"\n")
	stacks := s.command(ann, "stacks", "slurm:11")
	job.answerStacks()
	contains(t, finish(t, stacks, 0), "main")
	job.end()
	rig.Eventually(t, "the incident to end", func() (bool, any) {
		incident := get[api.Incident](s, "/incidents/1")
		return incident.ResolvedAt != nil, incident
	})
	same(t, "the tables with output", s.tablesHolding(printed), "")
	same(t, "the verdict", get[api.Incident](s, "/incidents/1").Verdict.Roles[0].Ranks.String(), "2")
	same(t, "another job's output", s.run(0, "logs", "slurm:12"), "[0] kept\n")
}

func TestNoCopyOfOutputOutlivesItsRetention(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]string{
		"as it ages":                 `SELECT`,
		"never flushed":              `DELETE FROM output; DELETE FROM output_usage`,
		"expired by an older server": `DELETE FROM output; UPDATE output_usage SET bytes = 0, expired = true`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			job := s.open(adminToken, "ann", "11", "melt")
			job.spreadOutput()
			job.end()
			rig.Eventually(t, "the incident to end", func() (bool, any) { return get[api.Incident](s, "/incidents/1").ResolvedAt != nil, nil })
			s.exec(`UPDATE jobs SET ended_at = now() - interval '31 days'; ` + before)
			// A sweep does nothing while the server's own is under way.
			rig.Eventually(t, "the copies to go", func() (bool, any) {
				must(t, retention.New(s.db, retention.Config{}, slog.New(slog.DiscardHandler)).Sweep(t.Context()))
				tables := s.tablesHolding(printed)
				return tables == "", tables
			})
			contains(t, s.run(0, "logs", "id:1"), "its age")
			contains(t, s.run(0, "stacks", "id:1", "--last"), "main")
		})
	}
}

func TestAClaimDoesNotOutrankTheRealJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	announce := func(user, state string) {
		call[api.Job](s, adminToken, "POST", "/api/v1/scheduler/jobs",
			map[string]string{"cluster": "big", "scheduler": "slurm", "scheduler_id": "77", "user": user, "state": state})
	}
	want := func(user string) {
		t.Helper()
		same(t, "by scheduler_id", get[api.Job](s, "/jobs/find?scheduler_id=77").User, user)
		same(t, "as typed", get[api.Job](s, "/jobs/find?job=slurm:77").User, user)
		same(t, "among many", call[api.Healths](s, adminToken, "POST", "/api/v1/jobs/health", api.HealthQuery{SchedulerIDs: []string{"77"}}).Jobs[0].User, user)
	}
	announce("ann", "pending")
	s.open(s.token(auth.RoleUser, "bob"), "bob", "77", "claimed")
	for _, state := range []string{"running", "completed"} {
		want("ann")
		announce("ann", state)
	}
	want("ann")
	announce("carol", "running") // the id has come round again
	want("carol")
}

func TestTokenPrintedToAFileIsPrivate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	env := append(rig.CleanEnv(t), "RANKWATCH_SERVER="+s.url, "RANKWATCH_TOKEN="+adminToken)
	shell := rig.Start(t, env, "sh", "-c", `umask 022; "$0" token create slurm --role scheduler >token`, rig.Binary(t))
	finish(t, shell, 0)
	file := filepath.Join(shell.Cmd.Dir, "token")
	info, err := os.Stat(file)
	must(t, err)
	same(t, "its mode", info.Mode().Perm(), os.FileMode(0o600))
	contains(t, s.run(0, "status", "--token-file", file), "job")
}
