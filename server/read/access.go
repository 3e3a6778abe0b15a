package read

import (
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

// visibleTo starts every WHERE clause. The table has the columns owner and account, and the job's id in idColumn.
func visibleTo(who auth.Principal, idColumn string) *conditions {
	c := &conditions{args: pgx.NamedArgs{}}
	if len(who.Accounts) > 0 {
		c.add("(owner = @owner OR account = ANY (@led))", pgx.NamedArgs{"owner": who.Owner(), "led": who.Accounts})
	} else {
		addUnlessZero(c, "owner = @owner", "owner", who.Owner())
	}
	addUnlessZero(c, idColumn+" = @own_job", "own_job", who.JobID)
	return c
}

// quotable returns a verdict with the job's own lines only for a caller who may read them.
func quotable(seesOutput bool, v api.Verdict) api.Verdict {
	if !seesOutput {
		v.Roles = slices.Clone(v.Roles) // it may be shared
		for i := range v.Roles {
			v.Roles[i].LastOutput = nil
		}
		if v.Crash != nil {
			v.Crash = new(*v.Crash)
			v.Crash.Stack = nil
		}
	}
	return v
}

// needOutput refuses those who may read a job, but not what it wrote or its stacks.
func needOutput(who auth.Principal, owner, account string) error {
	switch {
	case who.SeesOutput(owner, account):
		return nil
	case who.Role == auth.RoleUser:
		return api.Refuse(http.StatusForbidden, "this site does not show a job's output or stacks to the lead of its account")
	}
	return api.Refuse(http.StatusForbidden, "the role %s may not read output or stacks", who.Role)
}

// SeesOutput reports whether the caller may read the job's output and stacks.
func (s *Selection) SeesOutput() bool { return s.who.SeesOutput(s.Job.User, s.Job.Account) }

func (s *Selection) needOutput() error { return needOutput(s.who, s.Job.User, s.Job.Account) }
