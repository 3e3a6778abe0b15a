package hook

import (
	"encoding/json"
	"fmt"
	"slices"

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

// inScope decides once for a job: a task that its script has put under watch stays so,
// and one that cannot tell the job's size is left as the script left it.
func inScope(text string, env identity.Env) (bool, error) {
	s, scheduled := all.Of(env)
	if text == "" || !scheduled || env[probe.EnvDirOf] == s.RawID(env) {
		return true, nil
	}
	var scope Scope
	if err := json.Unmarshal([]byte(text), &scope); err != nil {
		return false, fmt.Errorf("read %s in the hook: %w", varScope, err)
	}
	chosen := func(value string, included, excluded []string) bool {
		return (len(included) == 0 || slices.Contains(included, value)) && !slices.Contains(excluded, value)
	}
	user, cores := s.Granted(env)
	return cores >= max(int(scope.MinCores), 1) && chosen(user, scope.Users, scope.ExcludeUsers) &&
		chosen(s.Job(env).Partition, scope.Partitions, scope.ExcludePartitions), nil
}
