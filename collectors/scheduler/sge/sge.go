// Package sge is Grid Engine, known through its variables, its client commands
// and its accounting file.
package sge

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Name is Grid Engine's.
const Name wire.Scheduler = "sge"

// remoteTask is the name of every task on a remote node.
const remoteTask = "petask"

// Scheduler is Grid Engine.
var Scheduler scheduler.Scheduler = gridEngine{}

type gridEngine struct{}

func (gridEngine) Info() scheduler.Info {
	return scheduler.Info{
		Name: Name, Title: "Grid Engine", Hook: hook, SuspendsFirstNodeOnly: true, Submit: []string{"qsub", "qrsh"}, Drain: "qmod -d '*@%s'",
	}
}

func (gridEngine) RawID(env identity.Env) string {
	if env["JOB_ID"] == "" || env["SGE_ROOT"] == "" { // CI systems set JOB_ID too
		return ""
	}
	return env["JOB_ID"] + "_" + env["SGE_TASK_ID"]
}

func (gridEngine) Job(env identity.Env) wire.Job {
	job := wire.Job{
		Cluster: env["SGE_CLUSTER_NAME"], Scheduler: Name, SchedulerID: env["JOB_ID"],
		Account: env["SGE_ACCOUNT"], Partition: env["QUEUE"],
	}
	// Outside arrays the task is the word "undefined".
	if task, ok := env.Number("SGE_TASK_ID"); ok {
		job.SchedulerID = fmt.Sprintf("%s_%d", job.SchedulerID, task)
	}
	// RESTARTED is a flag, so all reruns are attempt 1.
	if restarted, _ := env.Number("RESTARTED"); restarted > 0 {
		job.Attempt = 1
	}
	if name := env["JOB_NAME"]; name != remoteTask {
		job.Name = name
	}
	return job
}

func (gridEngine) Granted(env identity.Env) (user string, cores int) {
	if slots, _ := env.Number("NSLOTS"); env["JOB_NAME"] != remoteTask {
		cores = int(slots)
	}
	return env["USER"], cores
}

// GrantedMemory is h_vmem times the node's slots, which each process has as its limit too.
func (gridEngine) GrantedMemory(_ identity.Env, pid int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_AS, nil, &limit) != nil || limit.Max == unix.RLIM_INFINITY {
		return 0
	}
	return limit.Max
}

func (gridEngine) Identify(context.Context, identity.Env) identity.Env { return nil }

func (gridEngine) OnEachNode(identity.Env) []string { return nil }

// taskID is the id that people write. Outside arrays the task is "".
func taskID(number, task string) string { return strings.TrimSuffix(number+"_"+task, "_") }
