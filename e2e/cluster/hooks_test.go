//go:build cluster

package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// TestWholeSite changes no job script and hands out no token: the hooks start
// the collectors, which prove their user with MUNGE, over TLS with the site's CA.
func TestWholeSite(t *testing.T) {
	s := newSite(t, wire.Requeue)
	address, ca := s.behindTLS(t)
	prolog := s.Write(t, "site-prolog", "#!/bin/sh\necho export SITE=chained\necho export LD_PRELOAD=libm.so.6${LD_PRELOAD:+:$LD_PRELOAD}\n")
	settings := []string{"RANKWATCH_MUNGE_SOCKET=" + s.MungeSocket, s.Binary, "--server", address, "--ca-file", ca, "hook"}
	s.Run(t, s.Binary, "hook", "install-probe")
	s.Do(t, "hook", "task-prolog", s.Write(t, "prolog", s.Run(t, append(settings, "slurm", "--chain", prolog)...)))
	s.Do(t, "hook", "starter", s.Write(t, "starter", s.Run(t, append(settings, "sge")...)))

	tests := map[string]func(*testing.T){
		"requeue":       s.policyRequeues,
		"sge_requeue":   s.policyReruns,
		"sge_no_rerun":  s.policyCannotRerun,
		"rerun":         s.rerun,
		"slurm_array":   func(t *testing.T) { s.array(t, slurm.Name, "srun", "SLURM_ARRAY_TASK_ID", "--array=1-2") },
		"sge_array":     func(t *testing.T) { s.array(t, sge.Name, "mpirun.mpich", "SGE_TASK_ID", "-t", "1-2") },
		"slurm_opt_out": func(t *testing.T) { s.optOut(t, slurm.Name, "srun") },
		"sge_opt_out":   func(t *testing.T) { s.optOut(t, sge.Name, "mpirun.openmpi") },
		"chained":       s.chained,
		"sge_quoting":   s.starterKeepsQuoting,
		"doctor":        s.doctor,
		"other_user":    s.otherUser,
		"child":         func(t *testing.T) { s.childOfArrayTask(t, nil, "", wire.Requeue) },
		"export_none":   func(t *testing.T) { s.exportsNothing(t, nil, "", "--export=NONE") },
		"opt_out_none":  s.optOutExportsNothing,
		"pmi_id":        s.ranksInOneTask,
		"thresholds":    s.ownThresholds,
	}
	for _, path := range testbed.Paths() {
		tests[path.Name] = func(t *testing.T) {
			s.wantHangDiagnosed(t, s.submit(t, testbed.Spec{Scheduler: path.Scheduler, Ranks: 4, Script: path.Launcher + " " + s.hang[path.MPI]}))
		}
	}
	together(t, "hooked", tests)
	t.Run("limits", s.tightLimits)
	s.wantNothingLeft(t)
}

// behindTLS puts a proxy before the server, and returns its URL and its CA's file.
func (s *site) behindTLS(t *testing.T) (address, ca string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil) // fails only for a given reader
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), IPAddresses: []net.IP{net.ParseIP(s.Head)}, NotAfter: time.Now().Add(time.Hour),
		Subject: pkix.Name{CommonName: "The site"}, IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", s.front)
	if err != nil {
		t.Fatal(err)
	}
	target, _ := url.Parse(s.server.URL) // newSite made it
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = &http.Transport{}, log.New(io.Discard, "", 0)
	front := &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: proxy, ReadHeaderTimeout: rig.Patience, ErrorLog: proxy.ErrorLog},
		TLS: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}},
	}
	front.StartTLS()
	t.Cleanup(front.Close)
	return front.URL, s.Write(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
}

func (s *site) optOut(t *testing.T, scheduler wire.Scheduler, launcher string) {
	submitted := s.submit(t, testbed.Spec{Scheduler: scheduler, Ranks: 3, Env: []string{"RANKWATCH_DISABLE=1"}, Script: launcher + " sleep 2"})
	if job := s.awaitOne(t, submitted, inState(wire.Completed)); job.Watched {
		t.Errorf("it was watched: %+v", job)
	}
}

func (s *site) chained(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{Scheduler: slurm.Name, Ranks: 3, Script: `srun sh -c 'echo $SITE $LD_PRELOAD'`})
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.Size == 3 && j.State == wire.Completed })
	if out := s.awaitOutput(t, job.ID, 2, "\n"); !strings.HasPrefix(out, "chained libm.so.6:") || !strings.Contains(out, "/lib/rankwatch/") {
		t.Errorf("a rank has %q", out)
	}
}

// starterKeepsQuoting expects what Grid Engine does with no starter_method.
func (s *site) starterKeepsQuoting(t *testing.T) {
	// Three slots a host: one for each task, and one for the script if it runs on n2.
	submitted := s.submit(t, testbed.Spec{Scheduler: sge.Name, Ranks: 9, Script: `
qrsh -inherit n2 echo '"a  b"' '$((1+1))'
qrsh -inherit -noshell n2 /bin/echo 'a  b' 'x;y'`})
	submitted.AwaitOutput(t, "a  b 2\na  b x;y\n")
	for shell, want := range map[string]string{"y": "2", "n": "$((1+1))"} {
		out := s.Shared + "/binary-" + shell
		s.Run(t, "qsub", "-sync", "y", "-N", "binary", "-b", "y", "-shell", shell, "-j", "y", "-o", out, "/bin/echo", "$((1+1))")
		if got := s.Run(t, "cat", out); got != want {
			t.Errorf("qsub -b y -shell %s wrote %q, want %q", shell, got, want)
		}
	}
}

func (s *site) doctor(t *testing.T) {
	report := s.Run(t, "srun", "-n1", s.Binary, "doctor")
	for _, want := range []string{"MUNGE is accepted, as " + testbed.User, "TaskProlog is rankwatch's", "starter_method is rankwatch's"} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
}

// otherUser has a second user, with a token, run under the id of the first's job.
func (s *site) otherUser(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{Scheduler: slurm.Name, Ranks: 1, Script: `srun sh -c 'echo private; sleep 300'`})
	job := s.awaitOne(t, submitted, healthy)
	other := s.as(s.token(t, "--role", "user", "--user", "other"))
	if out, err := s.Try(other, s.Binary, "logs", submitted.ID); err == nil || strings.Contains(out, "private") {
		t.Errorf("another user read %q", out)
	}
	s.Run(t, slices.Concat(other, s.AsRoot("n1", "env", "SLURM_JOB_ID="+submitted.ID, "SLURM_CLUSTER_NAME="+job.Cluster,
		"RANKWATCH_PROBE_DIR="+s.Shared+"/other",
		s.Binary, "run", "--", "env", "PMI_RANK=0", "PMI_SIZE=1", "echo", "other"))...)
	s.await(t, submitted, 2, func(j api.Job) bool { return j.Confirmed == (j.User == testbed.User) })
	if out := s.awaitOutput(t, job.ID, 0, "private"); out != "private\n" || len(s.launches(t, job.ID)) != 1 {
		t.Errorf("the owner's job has the output %q and the launches %+v", out, s.launches(t, job.ID))
	}
}
