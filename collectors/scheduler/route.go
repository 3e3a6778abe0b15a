package scheduler

import (
	"slices"
	"strings"
)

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
