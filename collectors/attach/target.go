package attach

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
)

// Target is a job to attach to, and the ways to reach its nodes.
type Target struct {
	Filter Filter
	Nodes  []string
	// Launches, if not empty, are the only ones that may be chosen.
	Launches []string
	// routes are tried in turn, each for the nodes that have not yet answered.
	routes []scheduler.Route
}

// Job finds a scheduler's running job by its id.
func Job(ctx context.Context, s scheduler.Scheduler, id string) (Target, error) {
	job, err := s.Find(ctx, id)
	if err == nil && job.User != "" {
		job.UID, err = uidOf(job.User)
	}
	if err != nil {
		return Target{}, err
	}
	if job.Direct {
		job.Routes = direct(job.Routes...)
	}
	filter := Filter{UID: job.UID, Scheduler: s.Info().Name, JobID: job.ID}
	return Target{Filter: filter, Nodes: job.Nodes, routes: job.Routes}, mayTrace(job.UID)
}

// direct puts this node before a scheduler's routes, and ssh after them.
func direct(routes ...scheduler.Route) []scheduler.Route {
	ssh := scheduler.ByShell([]string{"ssh", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"}, nil)
	return append(append([]scheduler.Route{here}, routes...), ssh)
}

func here(nodes, agent []string) []scheduler.Command {
	i := slices.IndexFunc(nodes, isHere)
	if i < 0 {
		return nil
	}
	return []scheduler.Command{{Nodes: nodes[i : i+1], Args: scheduler.AskedAs(agent, nodes[i])}}
}

// UseShell makes a remote shell such as "ssh -p 2222" the only way to other nodes.
func (t *Target) UseShell(shell string) {
	t.routes = []scheduler.Route{here, scheduler.ByShell(strings.Fields(shell), nil)}
}

// AddNodes adds nodes to look on, less those that it has under a short or a full name.
func (t *Target) AddNodes(names []string) {
	for _, name := range names {
		known := isHere(name) && slices.ContainsFunc(t.Nodes, isHere) ||
			slices.ContainsFunc(t.Nodes, func(other string) bool { return sameNode(name, other) })
		// A name that starts with a dash would be an option to ssh.
		if !known && name != "" && name[0] != '-' {
			t.Nodes = append(t.Nodes, name)
		}
	}
}

func sameNode(a, b string) bool {
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func isHere(name string) bool {
	return name == "localhost" || name == "127.0.0.1" || sameNode(name, node.Hostname())
}

// uidOf falls back on this user for a name that only a directory service knows,
// which a static program cannot ask.
func uidOf(name string) (int, error) {
	account, err := user.Lookup(name)
	if err == nil {
		return strconv.Atoi(account.Uid)
	}
	if name == os.Getenv("USER") || name == os.Getenv("LOGNAME") {
		return os.Geteuid(), nil
	}
	return 0, notYours(name)
}

func mayTrace(uid int) error {
	if me := os.Geteuid(); me != uid && me != 0 {
		return notYours(userName(uid))
	}
	return nil
}

func notYours(name string) error {
	return fmt.Errorf("the job belongs to %s: look at it as that user, with sudo -u %s rankwatch inspect", name, name)
}

func userName(uid int) string {
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return strconv.Itoa(uid)
}
