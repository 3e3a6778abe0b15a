package store

import (
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Page sizes.
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
)

func pageSize(limit int) int {
	if limit <= 0 {
		return DefaultLimit
	}
	return min(limit, MaxLimit)
}

// JobFilter picks jobs. A field left at its zero value lets every job pass.
type JobFilter struct {
	// Owner and OnlyJob confine the caller to what it may see. User is what it asked for.
	Owner   string
	OnlyJob int64

	IDs          []int64
	User         string
	Cluster      string
	SchedulerIDs []string
	Partition    string
	Node         string
	State        wire.JobState
	Health       api.Health
	Live         bool   // only jobs that have not ended
	Finished     bool   // only those that have
	Search       string // part of a name, user or account, or a whole id

	Before         int64 // only ids below this one: the cursor for newest-first order
	AttentionFirst bool  // hung, stalled, unknown, the rest; use it with Live, and page with Offset
	Offset         int
	Limit          int
}

// conditions are on the columns of jobs, with no table name.
func (f JobFilter) conditions() *conditions {
	c := &conditions{args: pgx.NamedArgs{}}
	addUnlessZero(c, "owner = @owner", "owner", f.Owner)
	addUnlessZero(c, "id = @only_job", "only_job", f.OnlyJob)
	addUnlessZero(c, "owner = @user", "user", f.User)
	addUnlessZero(c, "cluster = @cluster", "cluster", f.Cluster)
	addUnlessZero(c, "partition = @partition", "partition", f.Partition)
	addUnlessZero(c, "state = @state", "state", string(f.State))
	addUnlessZero(c, "health = @health", "health", string(f.Health))
	addUnlessZero(c, "id < @before", "before", f.Before)
	addUnlessZero(c, `(@node = ANY (nodes) OR id IN (
		SELECT l.job_id FROM launches l JOIN launch_nodes n ON n.launch_id = l.id WHERE n.node = @node))`, "node", f.Node)
	addUnlessZero(c, `(strpos(lower(name || ' ' || owner || ' ' || account), lower(@search)) > 0
		OR scheduler_id = @search OR starts_with(scheduler_id, @search || '_') OR id::text = @search)`, "search", strings.TrimSpace(f.Search))
	if f.IDs != nil {
		c.add("id = ANY (@ids)", pgx.NamedArgs{"ids": f.IDs})
	}
	if f.SchedulerIDs != nil {
		c.add("scheduler_id = ANY (@scheduler_ids)", pgx.NamedArgs{"scheduler_ids": f.SchedulerIDs})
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
		// Postgres refuses text with these in it, and nothing stored holds them.
		if text, ok := value.(string); ok {
			args[name] = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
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
