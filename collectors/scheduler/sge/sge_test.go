package sge

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// recorded is qstat's answer on the test bed, with one job's state replaced.
func recorded(t *testing.T, state string) []wire.Record {
	t.Helper()
	out, err := os.ReadFile("testdata/qstat.xml")
	if err != nil {
		t.Fatal(err)
	}
	out = bytes.Replace(out, []byte("<state>r<"), []byte("<state>"+state+"<"), 1)
	jobs, err := parseQstat(bytes.ReplaceAll(out, []byte("s.sh"), []byte("s\x1b\xff")))
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func TestParseQstat(t *testing.T) {
	var got []string
	for _, j := range recorded(t, "r") {
		got = append(got, fmt.Sprintf("%s %s %s %s %v cores=%d limit=%d %s",
			j.SchedulerID, j.User, j.State, j.Partition, j.Nodes, j.Cores, j.TimeLimitS, j.StartedAt.Format(time.TimeOnly)))
	}
	want := []string{
		"12 mpitest running all.q [n1 n2 n3] cores=4 limit=600 12:47:27",
		"13_1 mpitest running all.q [n1] cores=1 limit=0 12:47:26",
		"14 mpitest pending  [] cores=1 limit=0 00:00:00",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if _, err := parseQstat([]byte("<unknown_jobs/>")); err == nil {
		t.Error("another document passed for an empty queue")
	}
}

func TestStateLettersCombine(t *testing.T) {
	for letters, want := range map[string]string{
		"t": "running 0", "hr": "running 0", "Rr": "running 1", "ts": "suspended 0", "S": "suspended 0",
		"RtT": "suspended 1", "dr": "cancelled 0", "dRs": "cancelled 1",
	} {
		if job := recorded(t, letters)[0]; fmt.Sprint(job.State, " ", job.Attempt) != want {
			t.Errorf("%s is %s, attempt %d; want %s", letters, job.State, job.Attempt, want)
		}
	}
}

func accountingLine(number, failed, exit, task int, peTask string) string {
	return fmt.Sprintf("all.q:n1:g:ann:j.sh:%d:acc:0:990:1000:1025:%d:%d:25:0.01:0.01:5004.0:0:0:0:0:692:0:0:0.0:16:0:0:0:8:1:"+
		"NONE:defaultdepartment:mpi:4:%d:0.02:0.0:0.0:-l h_rt=600 -pe mpi 4:0.0:%s:4276224.0:0:0\n", number, failed, exit, task, peTask)
}

func TestFinishedFollowsTheAccountingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "accounting")
	c := &client{accounting: []*accounting{{path: path}}, seen: map[string]listedJob{
		"3": {job: wire.Record{Attempt: 1, StartedAt: time.Unix(1000, 0)}},
		"6": {job: wire.Record{Attempt: 1, StartedAt: time.Unix(2000, 0)}},
	}}
	expect := func(content, want string) {
		t.Helper()
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		jobs, err := c.Finished(t.Context())
		var got []string
		for _, j := range jobs {
			got = append(got, fmt.Sprintf("%s#%d %s %d", j.SchedulerID, j.Attempt, j.State, *j.ExitCode))
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("got %q, %v; want %s", got, err, want)
		}
	}
	history := accountingLine(1, 0, 0, 0, "NONE")
	expect(history, "")
	more := history + "# comment\n" + accountingLine(2, 0, 4, 7, "NONE") + accountingLine(3, 100, 137, 0, "NONE") +
		accountingLine(4, 0, 0, 0, "1.n2") + accountingLine(5, 25, 0, 0, "NONE") + accountingLine(6, 0, 0, 0, "NONE") +
		accountingLine(7, 0, 0, 0, "NONE")
	expect(more[:len(more)-10], "2_7#0 failed 4, 3#1 cancelled 137")
	expect(more, "7#0 completed 0")
	expect(accountingLine(8, 0, 0, 0, "NONE"), "8#0 completed 0") // rotated
}

func TestATimeLimitIsToldFromADeletion(t *testing.T) {
	c, start := &client{seen: map[string]listedJob{}}, time.Unix(1000, 0)
	list := func(id string, after time.Duration) wire.Record {
		jobs := []wire.Record{{SchedulerID: id, State: wire.Cancelled, StartedAt: start, TimeLimitS: 60}}
		c.remember(jobs, nil, start.Add(after))
		return jobs[0]
	}
	if job := list("1", time.Minute); job.State != wire.Failed || job.EndReason != wire.TimeLimit {
		t.Errorf("at its limit it is %s, for %q", job.State, job.EndReason)
	}
	list("2", 30*time.Second)
	if job := list("2", time.Minute); job.State != wire.Cancelled || job.EndReason != "" {
		t.Errorf("deleted before its limit it is %s, for %q", job.State, job.EndReason)
	}
}

// The lines have the fields that Open Cluster Scheduler 9 writes, less most of the usage.
func TestFinishedFollowsTheFileOfJSONLines(t *testing.T) {
	root := t.TempDir()
	t.Setenv("SGE_ROOT", root)
	t.Setenv("SGE_CELL", "default")
	c := Scheduler.NewClient()
	if jobs, err := c.Finished(t.Context()); len(jobs) > 0 || err != nil {
		t.Fatalf("with no file: %v, %v", jobs, err)
	}
	const line = `{"job_number":%d,"task_number":%d,"start_time":1767000000250000,"end_time":1767000025500000,"owner":"ann",` +
		`"group":"g","account":"acc","qname":"all.q","hostname":"n1","department":"defaultdepartment","slots":4,"job_name":"a:b",` +
		`"priority":0,"submit_cmd_line":"qsub -l h_rt=0:10:0 j.sh","pe_taskid":%q,"failed":%d,"exit_status":%d,` +
		`"usage":{"rusage":{"ru_wallclock":25},"eusage":{"cpu":0.02}}}` + "\n"
	text := fmt.Sprintf(line, 2, 7, "NONE", 0, 4) + fmt.Sprintf(line, 3, 0, "1.n2", 0, 0) + "{\"job_number\":5,\n" + fmt.Sprintf(line, 3, 0, "NONE", 100, 137)
	common := filepath.Join(root, "default", "common")
	if err := errors.Join(os.MkdirAll(common, 0o700), os.WriteFile(filepath.Join(common, "accounting.jsonl"), []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	jobs, err := c.Finished(t.Context())
	var got []string
	for _, j := range jobs {
		got = append(got, fmt.Sprint(j.SchedulerID, " ", j.User, " ", j.Name, " ", j.State, " ", *j.ExitCode, " ", j.StartedAt.Unix(), " ", j.EndedAt.Sub(j.StartedAt)))
	}
	if want := []string{"2_7 ann a:b failed 4 1767000000 25.25s", "3 ann a:b cancelled 137 1767000000 25.25s"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNodesOfAGridEngineJob(t *testing.T) {
	slot := func(number, task, state, queue string) string {
		return "<job_list><JB_job_number>" + number + "</JB_job_number><JB_owner>ann</JB_owner><state>" + state + "</state><queue_name>" +
			queue + "</queue_name><tasks>" + task + "</tasks></job_list>"
	}
	listing := []byte("<job_info><queue_info>" + slot("4", "", "r", "a@n1") + slot("4", "", "r", "b@n1") + slot("4", "", "r", "a@n2") +
		slot("5", "7", "Rt", "a@n3") + "</queue_info></job_info>")
	g, err := parseGrant(listing, "4", "")
	if g.user != "ann" || !slices.Equal(g.nodes, []string{"n1", "n2"}) || g.transferring || err != nil {
		t.Errorf("got %+v, %v", g, err)
	}
	if commands := byQrsh("4", "", g.slots)(g.nodes, []string{"agent"}); len(commands) != 1 || commands[0].Nodes[0] != "n1" {
		t.Errorf("only n1 has a slot to spare, but qrsh takes %+v", commands)
	}
	if g, err := parseGrant(listing, "5", "7"); !g.transferring || err != nil {
		t.Errorf("a job on its way to its node gives %+v, %v", g, err)
	}
	for number, want := range map[string]string{"5": "name one task, such as 5_7", "6": "job 6 is not running"} {
		if _, err := parseGrant(listing, number, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("job %s: got %v", number, err)
		}
	}
}
