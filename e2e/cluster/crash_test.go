//go:build cluster

package cluster

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/notify/smtptest"
)

// autopsies is a site under the hooks, whose jobs' scripts know nothing of rankwatch.
type autopsies struct {
	*site
	dies map[rig.MPI]string
	mail *smtptest.Server
}

func TestWhyJobsDie(t *testing.T) {
	s := &autopsies{site: &site{Bed: testbed.Up(t, testbed.Both())}, dies: map[rig.MPI]string{}}
	s.mail = smtptest.Start(t, s.Head)
	s.serve(t, fmt.Sprintf("chat: [{name: owners, service: email, url: 'smtp://%s', from: rankwatch@site.example, domain: site.example}]", s.mail.Address), wire.Cancel)
	s.Run(t, s.Binary, "hook", "install-probe")
	s.installHooks(t)
	for _, mpi := range rig.Both() {
		s.dies[mpi] = s.Compile(t, mpi, rig.Path("e2e", "hangs", "testdata", "dies.c"), "dies")
	}
	crashes := map[string]func(*testing.T){}
	for _, path := range testbed.Paths() {
		for _, how := range []string{"segfault", "abort", "kill"} {
			crashes[how+"_"+path.Name] = func(t *testing.T) { s.crash(t, path, how, true) }
		}
		crashes["at_once_"+path.Name] = func(t *testing.T) { s.crash(t, path, "segfault", false) }
	}
	together(t, "crash", crashes)

	ends := map[string]func(*testing.T){
		"limit_slurm":      func(t *testing.T) { s.timeLimit(t, testbed.Paths()[1], false) },
		"limit_slurm_hung": func(t *testing.T) { s.timeLimit(t, testbed.Paths()[0], true) },
		"limit_sge":        func(t *testing.T) { s.timeLimit(t, testbed.Paths()[4], false) },
		"limit_sge_hung":   func(t *testing.T) { s.timeLimit(t, testbed.Paths()[4], true) },
	}
	for _, path := range testbed.Paths() {
		ends["cancel_"+path.Name] = func(t *testing.T) { s.cancel(t, path) }
		if path.Scheduler == slurm.Name { // Grid Engine may kill the whole job when one of its tasks is killed
			ends["timeout_"+path.Name] = func(t *testing.T) { s.endStep(t, path, `kill $!`) }
		}
		if strings.HasPrefix(path.Launcher, "srun") {
			ends["step_"+path.Name] = func(t *testing.T) { s.endStep(t, path, `scancel "$SLURM_JOB_ID.0"`) }
		}
	}
	together(t, "end", ends)
	together(t, "owner", map[string]func(*testing.T){
		"slurm": func(t *testing.T) {
			s.tellsOwner(t, testbed.Paths()[1], "ann@elsewhere.example", "--mail-type=FAIL", "--mail-user=ann@elsewhere.example")
		},
		"sge": func(t *testing.T) {
			s.tellsOwner(t, testbed.Paths()[4], "bob@elsewhere.example", "-M", "bob@elsewhere.example")
		},
		"slurm_default": func(t *testing.T) { s.tellsOwner(t, testbed.Paths()[3], testbed.User+"@site.example") },
		"sge_default":   func(t *testing.T) { s.tellsOwner(t, testbed.Paths()[5], testbed.User+"@site.example") },
	})
	for _, mail := range s.mail.To("") {
		if !strings.Contains(mail.Subject, "is hung") {
			t.Errorf("nobody asked for: %s", mail.Text)
		}
	}
}

// crash has rank 2, which is alone on its node, die. Once a job has settled, its pages have no names.
func (s *autopsies) crash(t *testing.T, path testbed.Path, how string, settled bool) {
	trigger := strings.ReplaceAll(t.Name(), "/", "-")
	if !settled {
		s.Write(t, trigger, "")
	}
	// Without this, srun may leave the other ranks waiting.
	launcher := strings.Replace(path.Launcher, "srun", "srun --kill-on-bad-exit", 1)
	submitted := s.submit(t, testbed.Spec{Scheduler: path.Scheduler, Ranks: 4, Script: fmt.Sprint(launcher, " ", s.dies[path.MPI], " ", how, " 2 1 ", trigger)})
	if settled {
		s.awaitAdvancing(t, submitted)
		s.Write(t, trigger, "")
	}
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Failed && s.launchIsOver(t, j) })
	v := s.server.Verdict(t, job.ID)
	t.Log(v.Summary)
	want := map[string]string{
		"segfault": `SIGSEGV \(segmentation fault\) at dies.c:15`, "abort": `MPI_Abort with code 17 at dies.c:16`, "kill": `killed by SIGKILL`,
	}[how]
	// srun answers a SIGKILL with one of its own to the whole step, witnesses included.
	if how == "kill" && strings.HasPrefix(launcher, "srun") && !v.Culprits.Has(2) {
		if !regexp.MustCompile("was not seen|cannot be told").MatchString(v.Summary) || v.Crash != nil && (v.Crash.OrderKnown || v.Crash.Victims.Has(2)) {
			t.Errorf("rank 2 is not among the candidates: %s", v.Summary)
		}
		return
	}
	if v.Health != api.Crashed || !v.Culprits.Has(2) || !regexp.MustCompile(want).MatchString(v.Summary) {
		t.Fatalf("it is %s: %s", v.Health, v.Summary)
	}
	if (how != "kill" || v.Crash.OrderKnown) && (v.Culprits.Len() > 1 || v.Crash.Victims.String() != "0-1,3") {
		t.Errorf("the culprits are %s, and the victims %s: %s", v.Culprits, v.Crash.Victims, v.Summary)
	}
	if how != "kill" && !strings.Contains(fmt.Sprint(v.Roles[0].LastOutput), "last words of rank 2") || settled && v.Progress == nil {
		t.Errorf("its last output or step is missing: %+v", v)
	}
	for _, rank := range s.ranks(t, job.ID, job.LaunchID) {
		if rank.State != api.Ended && !v.Culprits.Has(rank.Rank) {
			t.Errorf("rank %d is shown as %s", rank.Rank, rank.State)
		}
	}
	s.wantNoIncident(t, job.ID, job.CreatedAt)
	s.awaitNone(t, "find /dev/shm -maxdepth 1 -name '"+folderPattern(job)+"'")
}

func (s *autopsies) awaitAdvancing(t *testing.T, submitted *testbed.Job) {
	t.Helper()
	s.awaitRanks(t, s.awaitOne(t, submitted, func(j api.Job) bool { return healthy(j) && j.Progress != nil }), 4, api.Running)
	s.awaitSettled(t, submitted)
}

func (s *autopsies) launchIsOver(t *testing.T, job api.Job) bool {
	launches := s.launches(t, job.ID)
	return len(launches) == 1 && launches[0].EndedAt != nil
}

func (s *autopsies) timeLimit(t *testing.T, path testbed.Path, hung bool) {
	spec := testbed.Spec{Scheduler: path.Scheduler, Ranks: 4, Script: path.Launcher + " " + s.dies[path.MPI] + " never 0 1000000", Env: []string{"RANKWATCH_MAIL=off"}}
	want := `^hit its time limit while still advancing, at step \d+$`
	if hung {
		spec.Script, want = path.Launcher+" "+s.hang[path.MPI], `^hit its time limit after being hung for \d+`
	}
	if spec.Options = []string{"--time=10"}; path.Scheduler == sge.Name {
		spec.Options = []string{"-l", "h_rt=40"}
	}
	submitted := s.submit(t, spec)
	s.awaitOne(t, submitted, func(j api.Job) bool { return j.Proved || !hung && j.Progress != nil })
	if path.Scheduler == slurm.Name {
		s.Run(t, "scontrol", "update", "JobId="+submitted.ID, "EndTime=now+3")
	}
	s.awaitOne(t, submitted, func(j api.Job) bool { return j.EndReason == wire.TimeLimit && s.launchIsOver(t, j) })
	job := s.runs(t, submitted)[0]
	if !regexp.MustCompile(want).MatchString(job.Outcome) || job.Health == api.Crashed {
		t.Errorf("it is %s, and %s: %s", job.Health, job.Outcome, job.Summary)
	}
	if why := s.Run(t, append(s.userEnv, s.Binary, "why", fmt.Sprint(job.Scheduler, ":", job.SchedulerID))...); !strings.Contains(strings.ToLower(why), job.Outcome[:30]) {
		t.Errorf("why says:\n%s", why)
	}
}

func (s *autopsies) cancel(t *testing.T, path testbed.Path) {
	submitted := s.submit(t, testbed.Spec{Scheduler: path.Scheduler, Ranks: 4, Script: path.Launcher + " " + s.dies[path.MPI] + " never 0 1000000"})
	s.awaitAdvancing(t, submitted)
	submitted.Cancel()
	s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Cancelled && s.launchIsOver(t, j) })
	if job := s.runs(t, submitted)[0]; job.Health != api.OK || !strings.HasPrefix(job.Outcome, "cancelled") {
		t.Errorf("it is %s, and %s: %s", job.Health, job.Outcome, job.Summary)
	}
}

// endStep has a job's script end a healthy launch that runs under timeout, and go on.
func (s *autopsies) endStep(t *testing.T, path testbed.Path, command string) {
	trigger := strings.ReplaceAll(t.Name(), "/", "-")
	submitted := s.submit(t, testbed.Spec{Scheduler: path.Scheduler, Ranks: 4, Script: fmt.Sprintf(
		"timeout 1h %s %s alone 0 1000000 &\nuntil [ -e %s ]; do sleep 0.1; done\n%s\nwait\n", path.Launcher, s.dies[path.MPI], trigger, command)})
	s.awaitAdvancing(t, submitted)
	s.Write(t, trigger, "")
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Completed && s.launchIsOver(t, j) })
	v := s.server.Verdict(t, job.ID)
	t.Log(v.Summary)
	// srun's SIGKILL cannot be told from a rank's own, if a forwarder lives to see it.
	if v.Health != api.OK && (v.Health != api.Unknown || !strings.HasPrefix(path.Launcher, "srun")) || !v.Culprits.Empty() {
		t.Errorf("it is %s: %s\n%s", v.Health, v.Summary, submitted.Output())
	}
}

func (s *autopsies) tellsOwner(t *testing.T, path testbed.Path, address string, options ...string) {
	submitted := s.submit(t, testbed.Spec{Scheduler: path.Scheduler, Ranks: 4, Options: options, Script: path.Launcher + " " + s.hang[path.MPI]})
	link := api.JobURL(s.server.URL, s.awaitOne(t, submitted, proved).ID) + "\n"
	submitted.AwaitOutput(t, "rankwatch: "+strings.TrimSpace(link))
	count := func() (mails int) {
		for _, mail := range s.mail.To(address) {
			mails += strings.Count(mail.Text, link)
		}
		return mails
	}
	rig.Eventually(t, "the mail", func() (bool, any) { return count() > 0, s.mail.To("") })
	s.kill(t, submitted)
	s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Cancelled && j.IncidentID == 0 })
	if out := submitted.Output(); count() != 1 || strings.Count(out, "rankwatch: This job is hung, and cannot go on. Rank 2") != 1 || strings.Count(out, "rankwatch: ") != 3 {
		t.Errorf("it got %d mails, and its output is:\n%s", count(), out)
	}
}
