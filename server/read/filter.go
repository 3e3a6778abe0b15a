package read

import (
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
)

// JobFilter picks among the jobs that the caller may see. A field left at its zero value lets every job pass.
type JobFilter struct {
	IDs          []int64
	User         string
	Cluster      string
	SchedulerIDs []string
	Partition    string
	Account      string
	Program      string
	Period       Period // in which it ran, or else was queued
	Node         string
	State        wire.JobState
	Health       api.Health
	Live         bool   // only jobs that have not ended
	Finished     bool   // only those that have
	Watched      bool   // only those that a collector has reported on
	Search       string // part of a name, user or account, or a whole id or node name
	Order        Order
}

// Order is that of a list of jobs. A page of it starts after the Key of the job before.
type Order uint8

// The orders.
const (
	NewestFirst    Order = iota
	ByAttention          // use it with Live
	LastEndedFirst       // use it with Finished
)

// idBits hold a job's id in its key of ByAttention.
const idBits = 48

// Key is a job's place in the order, for Page.Before.
func (o Order) Key(job api.Job) int64 {
	if o == ByAttention {
		return job.Attention<<idBits | job.ID
	}
	return job.ID
}

// scope is on the columns that jobs and usage have in common.
func (f JobFilter) scope(who auth.Principal, idColumn string) *conditions {
	c := visibleTo(who, idColumn)
	addUnlessZero(c, "account = @account", "account", f.Account)
	addUnlessZero(c, "owner = @user", "user", f.User)
	addUnlessZero(c, "cluster = @cluster", "cluster", f.Cluster)
	addUnlessZero(c, "partition = @partition", "partition", f.Partition)
	return c
}

// conditions are on the columns of jobs, with no table name.
func (f JobFilter) conditions(who auth.Principal) *conditions {
	c := f.scope(who, "id")
	f.Period.add(c, "coalesce(started_at, created_at)", "ended_at")
	addUnlessZero(c, "id IN (SELECT job_id FROM usage WHERE program = @program UNION ALL SELECT job_id FROM open_usage WHERE program = @program)", "program", f.Program)
	addUnlessZero(c, "state = @state", "state", string(f.State))
	addUnlessZero(c, "health = @health", "health", string(f.Health))
	addUnlessZero(c, "watched = @watched", "watched", f.Watched)
	if f.Node != "" {
		c.add(onNode("node"), nodeArgs("node", f.Node))
	}
	if search := strings.TrimSpace(f.Search); search != "" {
		c.add(jobFits, searchArgs(search))
	}
	if f.IDs != nil {
		c.add("id = ANY (@ids)", pgx.NamedArgs{"ids": f.IDs})
	}
	if f.SchedulerIDs != nil {
		possible := slices.DeleteFunc(slices.Clone(f.SchedulerIDs), func(id string) bool { return id == "" || id != wire.ValidText(id) })
		c.add("scheduler_id = ANY (@scheduler_ids)", pgx.NamedArgs{"scheduler_ids": possible})
	}
	if f.Live {
		c.add("ended_at IS NULL", nil)
	}
	if f.Finished {
		c.add("ended_at IS NOT NULL", nil)
	}
	return c
}

// conditions is a WHERE clause. Values only ever go in as arguments.
type conditions struct {
	terms []string
	args  pgx.NamedArgs
}

func (c *conditions) add(term string, args pgx.NamedArgs) {
	for name, value := range args {
		if text, ok := value.(string); ok {
			args[name] = wire.ValidText(text)
		}
	}
	c.terms = append(c.terms, term)
	maps.Copy(c.args, args)
}

func addUnlessZero[T comparable](c *conditions, term, name string, value T) {
	var zero T
	if value != zero {
		c.add(term, pgx.NamedArgs{name: value})
	}
}

func (c *conditions) String() string {
	if len(c.terms) == 0 {
		return "WHERE true"
	}
	return "WHERE " + strings.Join(c.terms, " AND ")
}
