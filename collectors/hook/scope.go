package hook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
)

// varScope carries a Scope among a script's defaults. No job is given it.
const varScope = "RANKWATCH_HOOK_SCOPE"

// Scope says which jobs a hook watches. An empty field leaves none out.
type Scope struct {
	Partitions        []string `json:"partitions,omitempty"`
	ExcludePartitions []string `json:"exclude_partitions,omitempty"`
	Users             []string `json:"users,omitempty"`
	ExcludeUsers      []string `json:"exclude_users,omitempty"`
	MinCores          uint     `json:"min_cores,omitempty"`
}

// Defaults returns what to add to Settings.Defaults.
func (s Scope) Defaults() []string {
	text, _ := json.Marshal(s) // strings and a number always encode
	if string(text) == "{}" {
		return nil
	}
	return []string{varScope + "=" + string(text)}
}

// Scope returns which jobs the hook watches.
func (s Settings) Scope() (Scope, error) { return parseScope(identity.Parse(s.Defaults)[varScope]) }

func parseScope(text string) (scope Scope, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(text, "{}")), &scope); err != nil {
		return scope, fmt.Errorf("read %s in the hook: %w", varScope, err)
	}
	return scope, nil
}

// String gives the flags of `rankwatch hook` that make the scope.
func (s Scope) String() string {
	var flags []string
	for flag, list := range map[string][]string{
		"partitions": s.Partitions, "exclude-partitions": s.ExcludePartitions, "users": s.Users, "exclude-users": s.ExcludeUsers,
	} {
		if len(list) > 0 {
			flags = append(flags, "--"+flag+" "+strings.Join(list, ","))
		}
	}
	if s.MinCores > 0 {
		flags = append(flags, fmt.Sprint("--min-cores ", s.MinCores))
	}
	slices.Sort(flags)
	return strings.Join(flags, " ")
}

// Takes decides once for a job: a task that its script has put under watch stays so,
// and one that cannot tell the job's size is left as the script left it.
func (s Scope) Takes(env identity.Env) bool {
	sched, scheduled := all.Of(env)
	if s.String() == "" || !scheduled || env[probe.EnvDirOf] == sched.RawID(env) {
		return true
	}
	chosen := func(value string, included, excluded []string) bool {
		return (len(included) == 0 || slices.Contains(included, value)) && !slices.Contains(excluded, value)
	}
	user, cores := sched.Granted(env)
	return cores >= max(int(s.MinCores), 1) && chosen(user, s.Users, s.ExcludeUsers) &&
		chosen(sched.Job(env).Partition, s.Partitions, s.ExcludePartitions)
}
