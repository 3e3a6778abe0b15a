//go:build cluster

package cluster

import (
	"fmt"
	"html"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// tightLimits runs alone, since a limit on processes counts all of the user's.
func (s *site) tightLimits(t *testing.T) {
	const work = `sh -c '/bin/echo done'`
	for name, c := range map[string]struct {
		spec  testbed.Spec
		limit string
	}{
		"slurm_processes": {testbed.Spec{Scheduler: slurm.Name, Script: "ulimit -u 200; srun --propagate=NPROC " + work}, "ulimit -u"},
		"slurm_space":     {testbed.Spec{Scheduler: slurm.Name, Script: "ulimit -v 900000; srun --propagate=AS " + work}, "ulimit -v"},
		"sge_processes":   {testbed.Spec{Scheduler: sge.Name, Options: onN1(), Script: "ulimit -u 200; mpirun.mpich " + work}, "ulimit -u"},
		"sge_space":       {testbed.Spec{Scheduler: sge.Name, Options: append(onN1(), "-l", "h_vmem=200M"), Script: "mpirun.mpich " + work}, "h_vmem"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.spec.Scheduler == slurm.Name {
				c.spec.Ranks = 4
			}
			submitted := s.submit(t, c.spec)
			job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Completed && j.UnwatchedReason != "" })
			if out := submitted.Output(); out != strings.Repeat("done\n", 4) || job.LaunchID != 0 {
				t.Errorf("it wrote %q, and is %+v", out, job)
			}
			page, err := s.server.Fetch(fmt.Sprint("/jobs/", job.ID), "text/html")
			if !strings.Contains(job.UnwatchedReason, c.limit) || !strings.Contains(html.UnescapeString(string(page)), job.UnwatchedReason[1:]) {
				t.Errorf("the reason is %q, and its page: %v\n%s", job.UnwatchedReason, err, page)
			}
		})
	}
}
