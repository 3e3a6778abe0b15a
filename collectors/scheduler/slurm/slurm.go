// Package slurm is Slurm, known through its variables and its client commands.
package slurm

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Name is Slurm's.
const Name wire.Scheduler = "slurm"

// Scheduler is Slurm.
var Scheduler scheduler.Scheduler = slurm{}

type slurm struct{}

func (slurm) Info() scheduler.Info {
	return scheduler.Info{
		Name: Name, Title: "Slurm", Hook: hook, NodeVariable: "SLURMD_NODENAME", KillsSteps: true,
		Submit: []string{"sbatch", "salloc", "srun"}, Tools: []string{"squeue"},
		Drain: "scontrol update NodeName=%s State=DRAIN Reason=rankwatch",
	}
}

// RawID is all that is surely a job's own: sbatch hands all of a job's variables on
// to any job that it submits, and replaces only those that the new job has too.
func (slurm) RawID(env identity.Env) string { return env["SLURM_JOB_ID"] }

func (slurm) Job(env identity.Env) wire.Job {
	id, attempt, answered := answer(env)
	if !answered {
		// A wrong count keeps the job from being confirmed; none would merge two runs.
		restarts, _ := env.Number("SLURM_RESTART_COUNT")
		id, attempt = hetLeader(env), int(restarts)
	}
	return wire.Job{
		Cluster: env["SLURM_CLUSTER_NAME"], Scheduler: Name, SchedulerID: id, Attempt: attempt,
		Name: env["SLURM_JOB_NAME"], Account: env["SLURM_JOB_ACCOUNT"], Partition: env["SLURM_JOB_PARTITION"],
	}
}

// Granted adds up a list such as "16(x2),8".
func (slurm) Granted(env identity.Env) (user string, cores int) {
	for part := range strings.SplitSeq(env["SLURM_JOB_CPUS_PER_NODE"], ",") {
		each, nodes := 0, 1
		_, _ = fmt.Sscanf(part, "%d(x%d)", &each, &nodes) // the second may be left out
		cores += each * nodes
	}
	return env["SLURM_JOB_USER"], cores
}

// GrantedMemory reads variables that are in MiB.
func (slurm) GrantedMemory(env identity.Env, _ int) uint64 {
	perNode, _ := env.Number("SLURM_MEM_PER_NODE")
	perCPU, _ := env.Number("SLURM_MEM_PER_CPU")
	cpus, _ := env.Number("SLURM_CPUS_ON_NODE")
	return max(uint64(perNode), uint64(perCPU)*uint64(cpus)) << 20
}

// hetLeader is the id of the first part of a heterogeneous job, if this job is
// one of the parts, and otherwise its own.
func hetLeader(env identity.Env) string {
	for group := 0; ; group++ {
		switch env["SLURM_JOB_ID_HET_GROUP_"+strconv.Itoa(group)] {
		case "":
			return env["SLURM_JOB_ID"]
		case env["SLURM_JOB_ID"]:
			return env["SLURM_JOB_ID_HET_GROUP_0"]
		}
	}
}

// varAnswer is what squeue said of a job: its raw id, the id that people write, and its attempt.
const varAnswer = "RANKWATCH_SLURM_JOB"

func answer(env identity.Env) (id string, attempt int, ok bool) {
	fields := strings.Split(env[varAnswer], "/")
	if len(fields) != 3 || fields[0] != env["SLURM_JOB_ID"] {
		return "", 0, false
	}
	attempt, err := strconv.Atoi(fields[2])
	return fields[1], attempt, err == nil
}

// Identify asks if the job has an array's or a restart's variables, which may be another job's.
func (s slurm) Identify(ctx context.Context, env identity.Env) identity.Env {
	if _, _, answered := answer(env); answered || env["SLURM_ARRAY_JOB_ID"]+env["SLURM_RESTART_COUNT"] == "" {
		return nil
	}
	rawID := s.RawID(env)
	// Without an answer the job goes by its raw id.
	rows, _ := squeue(ctx, newClient().env, []string{"JobID", "JobArrayID", "RestartCnt"}, "--local", "--states=all", "--jobs="+rawID)
	// The raw id of an array's last task, and of a heterogeneous job, lists all the others too.
	for _, r := range rows {
		attempt, err := strconv.Atoi(r.of("RestartCnt"))
		if id, _ := r.id(); err == nil && r.of("JobID") == rawID && jobID.MatchString(id) {
			return identity.Env{varAnswer: fmt.Sprint(rawID, "/", id, "/", attempt)}
		}
	}
	return nil
}

func (slurm) OnEachNode(env identity.Env) []string {
	nodes, _ := env.Number("SLURM_JOB_NUM_NODES")
	if nodes < 2 {
		return nil
	}
	return srun(int(nodes), "--immediate=2", "--export=ALL")
}

// srun starts a step beside the job's own, with one task on each of some nodes.
func srun(nodes int, options ...string) []string {
	count := strconv.Itoa(nodes)
	return append([]string{
		"srun", "--job-name=rankwatch", "--overlap", "--nodes=" + count, "--ntasks=" + count,
		"--ntasks-per-node=1", "--cpus-per-task=1", "--mpi=none", "--chdir=/",
	}, options...)
}
