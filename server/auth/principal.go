package auth

import (
	"context"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
)

// Role is what a credential is good for.
type Role = api.AccessRole

// The roles.
const (
	RoleAdmin     Role = "admin"     // everything
	RoleViewer    Role = "viewer"    // reads every job, changes none
	RoleScheduler Role = "scheduler" // reads every job less its output and stacks, announces jobs, handles incidents
	RoleMetrics   Role = "metrics"   // reads /metrics
	RoleUser      Role = "user"      // watches, reads and handles that user's own jobs
	RoleJob       Role = "job"       // reports on, and reads, one job
)

// Principal is who made a request. The zero value is nobody, and sees nothing.
type Principal struct {
	Role  Role
	User  string // may be empty, but for RoleUser and RoleJob
	JobID int64  // set for RoleJob alone
	// Accounts are those whose jobs a user may read as their lead, and OutputAccounts those whose output too.
	Accounts, OutputAccounts []string

	groups    []string // of its sign-in, as far as they make it a lead
	tokenID   int64    // the stored token behind the request, if any
	tokenName string
	adminMark []byte     // set if the server's admin token is behind the request
	expiresAt *time.Time // of that stored token
	inBrowser bool       // a session is behind the request
}

// SeesAll reports whether the principal may read every user's jobs.
func (p Principal) SeesAll() bool {
	return p.Role == RoleAdmin || p.Role == RoleViewer || p.Role == RoleScheduler
}

// SeesOutput reports whether the principal may read what a job wrote, given that it may read the job.
func (p Principal) SeesOutput(owner, account string) bool {
	return ReadOutput.Allows(p.Role) && (p.MayChange(owner) || slices.Contains(p.OutputAccounts, account))
}

// MayChange is false of a job that a user may read only as a lead. A rule says what each role may change.
func (p Principal) MayChange(owner string) bool { return p.Role != RoleUser || p.User == owner }

// Owner is the user to whose jobs, and those of Accounts, a list must be limited, or "" for no limit.
func (p Principal) Owner() string {
	if p.SeesAll() {
		return ""
	}
	if p.User == "" {
		return "(nobody)"
	}
	return p.User
}

// MaySee reports whether the principal may read the job with that owner, account and id.
// Answer "not found" when it may not, so that ids give nothing away.
func (p Principal) MaySee(owner, account string, jobID int64) bool {
	switch p.Role {
	case RoleUser:
		return p.User == owner || slices.Contains(p.Accounts, account)
	case RoleJob:
		return p.JobID == jobID
	default:
		return p.SeesAll()
	}
}

// Name is how the principal appears in records of who did what.
func (p Principal) Name() string {
	switch {
	case p.User != "":
		return p.User
	case p.tokenName != "":
		return p.tokenName
	default:
		return string(p.Role)
	}
}

type principalKey struct{}

// From returns the principal that Require put in a request's context.
func From(ctx context.Context) Principal {
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p
}

// With returns a context that carries the principal.
func With(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}
