package all

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func env(text string) identity.Env { return identity.Parse(strings.Fields(text)) }

func TestJob(t *testing.T) {
	digests := map[string]string{}
	for text, want := range map[string]wire.Job{
		"SLURM_JOB_ID=6 SLURM_JOB_NAME=melt SLURM_CLUSTER_NAME=a SLURM_JOB_PARTITION=p SLURM_JOB_ACCOUNT=x RANKWATCH_KEY=k": {
			Cluster: "a", Scheduler: slurm.Name, SchedulerID: "6", Name: "melt", Partition: "p", Account: "x"},
		"SLURM_JOB_ID=6 SLURM_RESTART_COUNT=1 SLURM_CLUSTER_NAME=a RANKWATCH_CLUSTER=b": {
			Cluster: "b", Scheduler: slurm.Name, SchedulerID: "6", Attempt: 1},
		"SLURM_JOB_ID=9 SLURM_ARRAY_JOB_ID=6 SLURM_ARRAY_TASK_ID=0 RANKWATCH_SLURM_JOB=9/6_0/0": {
			Cluster: "default", Scheduler: slurm.Name, SchedulerID: "6_0"},
		"SLURM_JOB_ID=94 SLURM_JOB_ID_HET_GROUP_0=93 SLURM_JOB_ID_HET_GROUP_1=94": {Cluster: "default", Scheduler: slurm.Name, SchedulerID: "93"},
		// Jobs that those two submitted.
		"SLURM_JOB_ID=10 SLURM_ARRAY_JOB_ID=6 SLURM_ARRAY_TASK_ID=0 RANKWATCH_SLURM_JOB=9/6_0/0": {
			Cluster: "default", Scheduler: slurm.Name, SchedulerID: "10"},
		"SLURM_JOB_ID=95 SLURM_JOB_ID_HET_GROUP_0=93 SLURM_JOB_ID_HET_GROUP_1=94": {Cluster: "default", Scheduler: slurm.Name, SchedulerID: "95"},
		"SLURM_JOB_ID=11 SLURM_RESTART_COUNT=2 RANKWATCH_SLURM_JOB=11/11/0 RANKWATCH_HUNG_AFTER=1d": {
			Cluster: "default", Scheduler: slurm.Name, SchedulerID: "11", HungAfter: 24 * time.Hour},
		"SGE_ROOT=/s JOB_ID=6 SGE_TASK_ID=undefined JOB_NAME=petask RESTARTED=0": {
			Cluster: "default", Scheduler: sge.Name, SchedulerID: "6"},
		"SGE_ROOT=/s JOB_ID=6 SGE_TASK_ID=2 JOB_NAME=melt RESTARTED=1 RANKWATCH_NAME=mine": {
			Cluster: "default", Scheduler: sge.Name, SchedulerID: "6_2", Attempt: 1, Name: "mine", Named: true},
		"JOB_ID=6 RANKWATCH_KEY=k RANKWATCH_PROGRAM=app RANKWATCH_STALL_AFTER=5m RANKWATCH_HUNG_AFTER=soon": {
			Cluster: "default", Scheduler: wire.NoScheduler, Key: "k", Name: "app", StallAfter: 5 * time.Minute},
	} {
		got, ok := Job(env(text))
		if diff := cmp.Diff(want, got); diff != "" || !ok {
			t.Errorf("%s: %v\n%s", text, ok, diff)
		}
		if other, taken := digests[identity.Digest(got)]; taken {
			t.Errorf("%q and %q have one digest", text, other)
		}
		digests[identity.Digest(got)] = text
	}
	if job, ok := Job(env("JOB_ID=6")); ok {
		t.Errorf("a CI system's JOB_ID gave %+v", job)
	}
}

func TestInfoOfNoScheduler(t *testing.T) {
	for _, name := range []wire.Scheduler{wire.NoScheduler, "", "unheard-of"} {
		if info := Info(name); info.Title != "" || info.SuspendsFirstNodeOnly {
			t.Errorf("%q is %+v", name, info)
		}
	}
}
