package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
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
	job.StallAfter, _ = e.threshold(VarStallAfter) // Ignored has the errors
	job.HungAfter, _ = e.threshold(VarHungAfter)
	return job, job.SchedulerID != "" || job.Key != ""
}

// SlurmAnswer is the value of VarSlurmJob.
func SlurmAnswer(rawID, id string, attempt int) string {
	return fmt.Sprint(rawID, "/", id, "/", attempt)
}

func (e Env) slurmAnswer() (id string, attempt int, ok bool) {
	fields := strings.Split(e[VarSlurmJob], "/")
	if len(fields) != 3 || fields[0] != e["SLURM_JOB_ID"] {
		return "", 0, false
	}
	attempt, err := strconv.Atoi(fields[2])
	return fields[1], attempt, err == nil
}

// MustAskSlurm reports whether only Slurm can say which job this is. sbatch hands
// all of a job's variables on to any job that it submits, and replaces only those
// that the new job has too. So no more than SLURM_JOB_ID is surely a job's own.
func (e Env) MustAskSlurm() bool {
	_, _, answered := e.slurmAnswer()
	return e["SLURM_JOB_ID"] != "" && !answered && e["SLURM_ARRAY_JOB_ID"]+e["SLURM_RESTART_COUNT"] != ""
}

// hetLeader is the id of the first part of a heterogeneous job, if this job is
// one of the parts, and otherwise its own.
func (e Env) hetLeader() string {
	for group := 0; ; group++ {
		switch e["SLURM_JOB_ID_HET_GROUP_"+strconv.Itoa(group)] {
		case "":
			return e["SLURM_JOB_ID"]
		case e["SLURM_JOB_ID"]:
			return e["SLURM_JOB_ID_HET_GROUP_0"]
		}
	}
}

func (e Env) slurmJob() wire.Job {
	id, attempt, answered := e.slurmAnswer()
	if !answered {
		// A wrong count keeps the job from being confirmed; none would merge two runs.
		restarts, _ := e.number("SLURM_RESTART_COUNT")
		id, attempt = e.hetLeader(), int(restarts)
	}
	return wire.Job{
		Cluster:     e["SLURM_CLUSTER_NAME"],
		Scheduler:   wire.Slurm,
		SchedulerID: id,
		Attempt:     attempt,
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

// RawID tells the scheduler's jobs apart by what is surely their own. It is
// "none" outside any. The probe works out the same, in raw_job_id.
func (e Env) RawID() string {
	switch {
	case e["SLURM_JOB_ID"] != "":
		return e["SLURM_JOB_ID"]
	case e["JOB_ID"] != "" && e["SGE_ROOT"] != "":
		return e["JOB_ID"] + "_" + e["SGE_TASK_ID"]
	}
	return "none"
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
