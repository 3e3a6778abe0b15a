// Package scheduler says what rankwatch needs of a scheduler. Each has a package
// below this one, and package all lists them. The server imports that list, so
// none of them may import the probe, the unwinder or the collector.
package scheduler

import (
	"context"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Scheduler is one kind of batch system.
type Scheduler interface {
	Info() Info

	// RawID tells jobs apart by what is surely their own. It is "" outside this scheduler's.
	RawID(identity.Env) string
	// Job reads the variables of a process that has a RawID.
	Job(identity.Env) wire.Job
	// Granted is whose job it is, and its cores on all nodes. Those are 0 in a task
	// that is told only of its own node.
	Granted(identity.Env) (user string, cores int)
	// GrantedMemory is how many bytes the job of a process has been given on this node, or 0.
	GrantedMemory(env identity.Env, pid int) uint64
	// Identify asks which job it is, if those cannot tell. It returns the
	// variables that carry the answer to Job, or none.
	Identify(context.Context, identity.Env) identity.Env
	// OnEachNode returns the words that run a command on each node of the
	// process's job. It is nil if there is only this one, or no such way.
	OnEachNode(identity.Env) []string

	// NewClient returns a poller's connection.
	NewClient() Client
	// Find looks up a running job for attach. Under sudo the id is another user's
	// text, so it must be checked before any command gets it.
	Find(ctx context.Context, id string) (Allocation, error)
	// InstalledHooks is for doctor. It returns neither on a node that is not this scheduler's.
	InstalledHooks(context.Context, identity.Env) ([]InstalledHook, *Trouble)
}

// Client lists a cluster's jobs, and acts on them. It is for one goroutine.
type Client interface {
	// Cluster is the name that the cluster's jobs give.
	Cluster(context.Context) (string, error)
	// Jobs lists all jobs. Finished adds ends that Jobs never shows, each once.
	Jobs(context.Context) ([]wire.Record, error)
	Finished(context.Context) ([]wire.Record, error)
	// MailTo returns the addresses that a job has given, with commas between.
	MailTo(ctx context.Context, id string) (string, error)
	Act(context.Context, wire.Action, wire.Record) error
}

// Info is what is known of a scheduler without asking it.
type Info struct {
	Name  wire.Scheduler // in commands, flags, config files, JSON and SQL
	Title string         // for people
	// SuspendsFirstNodeOnly is set if a suspended job's other nodes run on.
	SuspendsFirstNodeOnly bool
	// KillsSteps is set if it can kill a launch's processes, with no warning, in a job that goes on.
	KillsSteps bool
	// Submit has the commands that make a job. The first takes a batch script.
	Submit []string
	// Tools are the commands that Identify runs, which a task with no PATH must find.
	Tools []string
	// NodeVariable, if any, tells a task the scheduler's name for its node.
	NodeVariable string
	// Drain is the command that keeps new jobs off the node %s.
	Drain string
	Hook  Hook
}

// Hook is the script with which a site has every job watched.
type Hook struct {
	Setting string // that names the script
	Advice  string // how to install it at PATH, to follow "Then"
	// Script has "chain=@chain", and then "# @ask" for what all hooks share.
	Script string
	// InJob and ReadJob are RawID and Job in bash, for when rankwatch cannot start:
	// a test, and lines that set scheduler, id, attempt and cluster.
	InJob, ReadJob string
}

// InstalledHook is what a hook's setting holds.
type InstalledHook struct {
	Setting string
	Path    string // "" if it is not set
	// Pyxis is set if the hook is run inside containers, and PyxisTrouble if no hook can be.
	Pyxis        bool
	PyxisTrouble *Trouble
}

// Trouble is what is wrong with a set-up, and what to do about it.
type Trouble struct{ Text, Fix string }

// Allocation is a running job, and the ways to reach its nodes.
type Allocation struct {
	ID string // as in wire.Job
	// User is the job's, by name. Only if that is empty does UID count.
	User  string
	UID   int
	Nodes []string
	// Routes are tried in turn, each for the nodes that have not yet answered.
	Routes []Route
	// Direct allows doing without them: at once on this node, and last of all by ssh.
	Direct bool
}

// Route is one way to start attach's agent. It returns the commands that do so
// on those of the nodes that it can reach.
type Route func(nodes, agent []string) []Command

// Command starts an agent on each of some nodes.
type Command struct {
	Nodes []string
	Args  []string
	Env   []string // nil for this process's own
}

// AskedAs tells an agent the name by which its node is asked for. Without that
// it goes by Info.NodeVariable.
func AskedAs(agent []string, node string) []string {
	return append(slices.Clone(agent), "--asked="+node)
}

// ByShell uses a command that takes a node and a line for the shell there.
func ByShell(shell, env []string) Route {
	return func(nodes, agent []string) []Command {
		commands := make([]Command, len(nodes))
		for i, node := range nodes {
			args := append(slices.Clone(shell), node, Quote(AskedAs(agent, node)...))
			commands[i] = Command{Nodes: []string{node}, Args: args, Env: env}
		}
		return commands
	}
}

// Quote writes words so that a shell reads them unchanged.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
