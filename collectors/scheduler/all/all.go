// Package all is the one list of schedulers, and finds one by its name or by a
// process's environment.
package all

import (
	"path/filepath"
	"slices"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Schedulers are in the order in which their variables are believed.
var Schedulers = []scheduler.Scheduler{slurm.Scheduler, sge.Scheduler}

// Names lists the schedulers' names.
func Names() []string {
	var names []string
	for _, s := range Schedulers {
		names = append(names, string(s.Info().Name))
	}
	return names
}

// Named finds a scheduler by its name.
func Named(name wire.Scheduler) (scheduler.Scheduler, bool) {
	return first(func(s scheduler.Scheduler) bool { return s.Info().Name == name })
}

// Info describes a scheduler. It is zero for "none", and for a name that is not known.
func Info(name wire.Scheduler) scheduler.Info {
	if s, ok := Named(name); ok {
		return s.Info()
	}
	return scheduler.Info{}
}

// Of finds the scheduler whose job a process is in.
func Of(env identity.Env) (scheduler.Scheduler, bool) {
	return first(func(s scheduler.Scheduler) bool { return s.RawID(env) != "" })
}

// Submits reports whether a command, outside an allocation, makes a scheduler's job.
func Submits(program string) bool {
	_, found := first(func(s scheduler.Scheduler) bool { return slices.Contains(s.Info().Submit, filepath.Base(program)) })
	return found
}

func first(fits func(scheduler.Scheduler) bool) (scheduler.Scheduler, bool) {
	if i := slices.IndexFunc(Schedulers, fits); i >= 0 {
		return Schedulers[i], true
	}
	return nil, false
}

// Job is the job that a process is in. User and Age are left for the caller. It
// reports false outside any job.
func Job(env identity.Env) (wire.Job, bool) {
	job := wire.Job{Scheduler: wire.NoScheduler, Key: env[identity.VarKey], Name: env[identity.VarProgram]}
	if s, ok := Of(env); ok {
		job = s.Job(env)
	}
	return env.WithOptions(job), job.SchedulerID != "" || job.Key != ""
}

// Tools is the value of command.ToolsVariable on this node.
func Tools() string {
	names := []string{"munge"}
	for _, s := range Schedulers {
		names = append(names, s.Info().Tools...)
	}
	return command.Folders(names)
}
