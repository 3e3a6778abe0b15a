package read

import (
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

// visibleTo starts every WHERE clause. The table has a column owner, and the job's id in idColumn.
func visibleTo(who auth.Principal, idColumn string) *conditions {
	c := &conditions{args: pgx.NamedArgs{}}
	addUnlessZero(c, "owner = @owner", "owner", who.Owner())
	addUnlessZero(c, idColumn+" = @own_job", "own_job", who.JobID)
	return c
}

// quotable returns a verdict with the job's own lines only if who may read them.
func quotable(who auth.Principal, v api.Verdict) api.Verdict {
	if !who.SeesOutput() {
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
func needOutput(who auth.Principal) error {
	if !who.SeesOutput() {
		return api.Refuse(http.StatusForbidden, "the role %s may not read output or stacks", who.Role)
	}
	return nil
}
