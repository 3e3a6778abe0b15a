package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/collectors/wire"
)

// DefaultCluster names the cluster when neither the site nor a scheduler does.
const DefaultCluster = "default"

// Job is the job that the environment belongs to. User and Age are left for
// the caller. It reports false outside any job.
func (e Env) Job() (wire.Job, bool) {
	var job wire.Job
	switch {
	case e["SLURM_JOB_ID"] != "":
		job = e.slurmJob()
	case e["JOB_ID"] != "" && e["SGE_ROOT"] != "": // CI systems set JOB_ID too
		job = e.gridEngineJob()
	default:
		job = wire.Job{Scheduler: wire.NoScheduler, Key: e[VarKey], Name: e[VarProgram]}
	}
	job.Cluster = cmp.Or(e[VarCluster], job.Cluster, DefaultCluster)
	if name := e[VarName]; name != "" {
		job.Name, job.Named = name, true
	}
	job.StallAfter = e.threshold(VarStallAfter)
	job.HungAfter = e.threshold(VarHungAfter)
	return job, job.SchedulerID != "" || job.Key != ""
}

func (e Env) slurmJob() wire.Job {
	// All parts of a heterogeneous job go by the id of the first.
	id := cmp.Or(e["SLURM_JOB_ID_HET_GROUP_0"], e["SLURM_JOB_ID"])
	if array, task := e["SLURM_ARRAY_JOB_ID"], e["SLURM_ARRAY_TASK_ID"]; array != "" && task != "" {
		id = array + "_" + task
	}
	attempt, _ := e.number("SLURM_RESTART_COUNT")
	return wire.Job{
		Cluster:     e["SLURM_CLUSTER_NAME"],
		Scheduler:   wire.Slurm,
		SchedulerID: id,
		Attempt:     int(attempt),
		Name:        e["SLURM_JOB_NAME"],
		Account:     e["SLURM_JOB_ACCOUNT"],
		Partition:   e["SLURM_JOB_PARTITION"],
	}
}

func (e Env) gridEngineJob() wire.Job {
	job := wire.Job{
		Cluster:     e["SGE_CLUSTER_NAME"],
		Scheduler:   wire.GridEngine,
		SchedulerID: e["JOB_ID"],
		Account:     e["SGE_ACCOUNT"],
		Partition:   e["QUEUE"],
	}
	// Outside arrays the task is the word "undefined".
	if task, ok := e.number("SGE_TASK_ID"); ok {
		job.SchedulerID = fmt.Sprintf("%s_%d", job.SchedulerID, task)
	}
	// RESTARTED is a flag, so all reruns are attempt 1.
	if restarted, _ := e.number("RESTARTED"); restarted > 0 {
		job.Attempt = 1
	}
	// Every task on a remote node has this name.
	if name := e["JOB_NAME"]; name != "petask" {
		job.Name = name
	}
	return job
}

// threshold is zero, for the server's own, unless the variable holds a length of time.
func (e Env) threshold(name string) time.Duration {
	d, err := time.ParseDuration(e[name])
	if err != nil {
		return 0
	}
	return max(d, 0)
}

// Digest is a short name for one attempt of a job, safe in a file name and the
// same on every node.
func Digest(job wire.Job) string {
	return digest(fmt.Sprintf("%q %q %q %d", job.Scheduler, job.SchedulerID, job.Key, job.Attempt))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
