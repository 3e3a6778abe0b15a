package auth

import (
	"errors"
	"slices"
)

// Lead lets some people see all jobs of some accounts.
type Lead struct {
	Users    []string `yaml:"users"`
	Groups   []string `yaml:"groups"`
	Accounts []string `yaml:"accounts"`
	// Output lets them read those jobs' output and stacks too.
	Output bool `yaml:"output"`
}

// Validate reports an entry that would give nobody anything, or the jobs that have no account.
func (l Lead) Validate() error {
	switch {
	case len(l.Users)+len(l.Groups) == 0:
		return errors.New("a lead needs users or groups")
	case len(l.Accounts) == 0:
		return errors.New("a lead needs accounts")
	case slices.Contains(slices.Concat(l.Users, l.Groups, l.Accounts), ""):
		return errors.New("a lead's users, groups and accounts must not be empty names")
	}
	return nil
}

// leadGroups keeps those of a sign-in's groups that matter later.
func (a *Authenticator) leadGroups(groups []string) []string {
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool {
		return !slices.ContainsFunc(a.config.Leads, func(l Lead) bool { return slices.Contains(l.Groups, group) })
	})
}

// withAccounts is applied to each request, so that a change of the settings holds for sessions too.
func (a *Authenticator) withAccounts(p Principal) Principal {
	for _, l := range a.config.Leads {
		if p.Role == RoleUser && (People{l.Users, l.Groups}).include(p.User, p.groups) {
			if p.Accounts = append(p.Accounts, l.Accounts...); l.Output {
				p.OutputAccounts = append(p.OutputAccounts, l.Accounts...)
			}
		}
	}
	return p
}
