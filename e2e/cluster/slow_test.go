//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestSlowJobs(t *testing.T) {
	s := newSite(t, wire.Cancel)
	program := s.Compile(t, rig.OpenMPI, rig.Path("e2e", "slow", "testdata", "slow.c"), "slow")
	start := func(t *testing.T, name string, scheduler wire.Scheduler, ranks int, launcher, fault string, options ...string) (*testbed.Job, int64) {
		script := fmt.Sprintf("OMPI_MCA_mpi_yield_when_idle=1 %s run -- %s %s %s %s.stop", s.Binary, launcher, program, fault, name)
		job := s.submit(t, testbed.Spec{Name: name, Scheduler: scheduler, Ranks: ranks, Env: s.userEnv, Script: script, Options: options})
		return job, s.awaitOne(t, job, healthy).ID
	}
	end := func(t *testing.T, job *testbed.Job, id int64) api.Verdict {
		s.Write(t, job.Name+".stop", "")
		return s.server.AwaitVerdict(t, id, func(v api.Verdict) bool { return v.Ending != "" })
	}
	var slowJob int64
	t.Run("slow_node", func(t *testing.T) {
		twin, id := start(t, "twin", slurm.Name, 6, "srun --mpi=pmix", "slow_node 0", "--ntasks-per-node=2")
		s.server.AwaitSampled(t, id, 20)
		if v := end(t, twin, id); rig.FindingOf(v, api.SlowNode, "") != nil || rig.FindingOf(v, api.IdleCores, "") != nil {
			t.Errorf("its twin has %+v", v.Findings)
		}
		job, id := start(t, "slow", slurm.Name, 6, "srun --mpi=pmix", "slow_node 1", "--ntasks-per-node=2")
		s.server.AwaitSampled(t, id, max(40, rig.LeastSampled.Seconds()))
		s.server.AwaitVerdict(t, id, finds(api.SlowNode, "n3"))
		v := end(t, job, id)
		rig.WantShare(t, v, rig.FindingOf(v, api.SlowNode, "on n3"), rig.OwnCost(t, job.Output()), true)
		slowJob = id
	})
	together(t, "job", map[string]func(*testing.T){
		"idle_cores": func(t *testing.T) {
			job, id := start(t, "idle", slurm.Name, 0, "srun --mpi=pmix -n1", "slows 0", "-N1", "-n8", "--mem=900")
			s.server.AwaitVerdict(t, id, func(v api.Verdict) bool { return rig.FindingOf(v, api.IdleCores, "") != nil })
			v := end(t, job, id)
			rig.WantShare(t, v, rig.FindingOf(v, api.IdleCores, "use 1 of"), 1-float64(max(proc.CoreThreads(), 1))/8, false)
			if e := v.Efficiency; e.LimitMiB != 900 || e.PeakMiB == 0 {
				t.Errorf("its memory is %d of %d", e.PeakMiB, e.LimitMiB)
			}
		},
		"h_vmem": func(t *testing.T) {
			_, id := start(t, "vmem", sge.Name, 0, "mpirun.openmpi -n 2", "slows 0", "-pe", "smp", "2", "-l", "h_vmem=2G")
			if e := s.server.AwaitSampled(t, id, 5).Efficiency; e.LimitMiB != 4096 {
				t.Errorf("its limit is %d", e.LimitMiB)
			}
		},
	})
	t.Run("drain", func(t *testing.T) {
		var usage api.Usage
		if s.server.Get(t, "/usage?by=program", &usage); len(usage.Rows) != 1 || usage.Rows[0].Key != "slow.openmpi" || usage.Total.Jobs != 4 {
			t.Errorf("the usage is %+v", usage)
		}
		for _, job := range s.server.Jobs(t) {
			var nodes api.JobNodes
			var record api.NodeRecord
			s.server.Get(t, fmt.Sprintf("/jobs/%d/nodes", job.ID), &nodes)
			s.server.Get(t, fmt.Sprintf("/nodes/%s/record?cluster=%s", nodes.Nodes[len(nodes.Nodes)-1].Name, job.Cluster), &record)
			switch {
			case job.ID == slowJob:
				s.Run(t, s.AsRoot("ctl", "sh", "-c", record.Drain)...)
				if drained := s.Run(t, "sinfo", "-h", "-t", "drain", "-o", "%N"); drained != "n3" || record.LastJobID != slowJob || record.Straggler == 0 {
					t.Errorf("%q is drained, after %+v", drained, record)
				}
			case job.Scheduler == sge.Name:
				s.Run(t, s.AsRoot("ctl", "sh", "-c", record.Drain)...)
				if disabled := s.Run(t, s.AsRoot("ctl", "qselect", "-qs", "d")...); !strings.HasSuffix(disabled, "@"+record.Name) || strings.Contains(disabled, "\n") {
					t.Errorf("%q is disabled, after %+v", disabled, record)
				}
			}
		}
	})
}
