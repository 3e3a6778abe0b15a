//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// manual returns the shell commands of a page of the docs, from the block that has a text.
func manual(t *testing.T, page, text string) string {
	t.Helper()
	doc, err := os.ReadFile(rig.Path("docs", page))
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(doc), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("%s has no commands with %q: %v", page, text, err)
	return ""
}

// TestSetUpFromTheDocs follows the install guide and the Slurm guide at default settings.
// Only what a package and systemd would do is done by hand.
func TestSetUpFromTheDocs(t *testing.T) {
	s := &site{Bed: testbed.Up(t, []wire.Scheduler{slurm.Name})}
	const journal, data = "/var/tmp/journal", "/var/tmp/rankwatch"
	shell := func(script string) []string {
		script = strings.NewReplacer("/var/lib/rankwatch", data, "/etc/slurm", s.Shared).Replace(script)
		return []string{"sh", "-ec", "umask 022; export PATH=" + s.Shared + ":$PATH RANKWATCH_MUNGE_SOCKET=" + s.MungeSocket + "\n" + script}
	}
	asRoot := func(node, script string) string { return s.Run(t, s.AsRoot(node, shell(script)...)...) }
	asUser := func(script string) string { return s.Run(t, s.AsUser("ctl", shell(script)...)...) }
	const asService = "exec setpriv --reuid rankwatch --regid rankwatch --clear-groups env HOME=" + data + " "

	asRoot("ctl", `for name in rankwatch prometheus; do id "$name" || useradd --system --user-group "$name"; done
		install -d -o rankwatch -m 700 `+data+`; mkdir -p /etc/rankwatch /etc/prometheus; rankwatch hook install-probe
		echo 'server: {listen: "0.0.0.0:8080"}' >/etc/rankwatch/config.yaml; : >`+journal)
	rig.Start(t, s.Env, s.AsRoot("ctl", shell(asService+"rankwatch serve --data "+data+" >>"+journal+" 2>&1")...)...)
	var printed []string
	rig.Eventually(t, "the server's settings", func() (bool, any) {
		log := asRoot("ctl", "cat "+journal)
		printed = regexp.MustCompile(`RANKWATCH_SERVER=(\S+) RANKWATCH_FINGERPRINT=(\S+)`).FindStringSubmatch(log)
		return printed != nil, log
	})
	for _, node := range append(testbed.Nodes(), "ctl") {
		asRoot(node, fmt.Sprintf("mkdir -p /etc/rankwatch; echo 'client: {server: \"%s\", fingerprint: \"%s\"}' >>/etc/rankwatch/config.yaml", printed[1], printed[2]))
	}
	asRoot("ctl", manual(t, "slurm.md", "rankwatch hook slurm"))
	s.Do(t, "hook", "task-prolog", s.Shared+"/rankwatch-task-prolog")
	asRoot("ctl", manual(t, "slurm.md", "--role scheduler"))
	asRoot("ctl", manual(t, "alerts.md", "--role metrics"))
	rig.Start(t, s.Env, s.AsRoot("ctl", shell("set -a; . /etc/rankwatch/poll.env; "+asService+"rankwatch poll slurm >>"+journal+" 2>&1")...)...)
	s.server = &rig.Server{
		URL: "https://" + strings.TrimSuffix(s.Head, "1") + "2:8080", Fingerprint: printed[2], Token: asRoot("ctl", "cat "+data+"/admin-token"),
	}
	if report := asUser("srun rankwatch doctor"); !strings.Contains(report, "MUNGE is accepted, as "+testbed.User) {
		t.Errorf("doctor says:\n%s", report)
	}

	t.Run("output", func(t *testing.T) {
		asUser(`printf 'sec%s\n' ret >key; srun -J login -N2 cat key | md5sum; rankwatch run -- srun -J run -N2 echo logged >log`)
		s.wantOutput(t, "login", "", "its launcher is not watched")
		s.wantOutput(t, "run", "logged\n", "")
		for name, c := range map[string][3]string{
			"piped":    {"srun cat key | md5sum", "", "is piped on"},
			"mpirun":   {"mpirun.openmpi cat key | md5sum", "", "is piped on"},
			"exported": {"srun --export=NONE /bin/cat key | md5sum", "", "is piped on"},
			"archive":  {"srun tar cf - key >key.tar", "", "is binary"},
			"tee":      {"mpirun.mpich echo logged | tee log", "logged\n", ""},
		} {
			s.submit(t, testbed.Spec{Name: name, Scheduler: slurm.Name, Ranks: 3, Script: c[0]})
			s.wantOutput(t, name, c[1], c[2])
		}
	})
	t.Run("tight limits", func(t *testing.T) {
		submitted := s.submit(t, testbed.Spec{Scheduler: slurm.Name, Ranks: 1, Script: "ulimit -v 900000; srun --propagate=AS true"})
		s.awaitOne(t, submitted, func(j api.Job) bool { return j.Confirmed && j.UnwatchedReason != "" })
	})
	t.Run("a personal server", func(t *testing.T) {
		const own = "export HOME=/tmp/own RANKWATCH_CONFIG=/dev/null; "
		serve := rig.Start(t, s.Env, s.AsUser("n1", shell(own+"exec rankwatch serve --listen 0.0.0.0:8080")...)...)
		rig.Eventually(t, "its settings", func() (bool, any) { return strings.Contains(serve.Stdout(), "export "), serve.Stderr() })
		status := shell(regexp.MustCompile(`export .*`).FindString(serve.Stdout()) + "; rankwatch status")
		s.Run(t, s.AsUser("n2", status...)...)
		if _, err := s.Try(nil, s.AsRoot("n2", status...)...); err == nil || !strings.Contains(err.Error(), "--munge-users") {
			t.Errorf("another user got: %v", err)
		}
	})

	link := asUser("rankwatch signin")
	if page := asUser("curl --silent --location --cookie '' --insecure --pinnedpubkey " + printed[2] + " " + link); !strings.Contains(page, "archive") {
		t.Errorf("%s leads to:\n%s", link, page)
	}
	if log := asRoot("ctl", "cat "+journal); strings.Contains(log, "code=") {
		t.Errorf("the admin's link is in a log that all can read:\n%s", log)
	}
	secrets := strings.Fields(asRoot("ctl", "cat "+data+"/admin-token /etc/rankwatch/scheduler-token /etc/prometheus/rankwatch-token"))
	if len(secrets) != 3 || strings.Contains(link, "rw_") {
		t.Fatalf("there are %d tokens, and the link is %s", len(secrets), link)
	}
	// They come by the environment, or the search would find its own command line.
	search := `grep -rlsF -D skip "$SECRETS" /etc /tmp /dev/shm ` + journal + " " + data + " " + s.Shared + ` /proc/[0-9]*/cmdline; true`
	find := func(command []string) string {
		found, err := s.Try([]string{"SECRETS=" + strings.Join(secrets, "\n")}, command...)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(found), " ")
	}
	for _, node := range append(testbed.Nodes(), "ctl") {
		if found := find(s.AsUser(node, "sh", "-c", search)); found != "" {
			t.Errorf("on %s a user can read a token in %s", node, found)
		}
	}
	if found := find(s.AsRoot("ctl", "sh", "-c", "{ "+search+"; } | sort")); found != "/etc/prometheus/rankwatch-token /etc/rankwatch/scheduler-token "+data+"/admin-token" {
		t.Errorf("tokens are in %s", found)
	}
}

// wantOutput waits for what is stored of rank 1 of a job, and what is said of the rest.
func (s *site) wantOutput(t *testing.T, name, stored, note string) {
	t.Helper()
	job := s.server.AwaitJob(t, name, func(j api.Job) bool { return j.State == wire.Completed && j.LaunchID != 0 })
	rig.Eventually(t, "the output of "+name, func() (bool, any) {
		var page api.OutputPage
		s.server.Get(t, fmt.Sprintf("/jobs/%d/output?rank=1", job.ID), &page)
		got := s.server.Output(t, job.ID, 1, "stdout")
		return got == stored && strings.Contains(page.Uncaptured, note) && (note != "" || page.Uncaptured == "") && strings.Count(page.Uncaptured, "this launch") <= 1, []string{got, page.Uncaptured}
	})
}
