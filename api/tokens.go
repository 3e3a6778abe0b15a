package api

import "time"

// AccessRole is what a credential is good for.
type AccessRole string

// Token is what is kept of a token: all but its secret.
type Token struct {
	ID         int64      `json:"id"`
	Name       string     `json:"name"`
	Role       AccessRole `json:"role" enum:"admin,viewer,scheduler,metrics,user"`
	User       string     `json:"user"`
	CreatedBy  string     `json:"created_by"`
	MakerID    *int64     `json:"maker_id,omitempty" doc:"The token that made it, and takes it along when revoked."`
	CreatedAt  time.Time  `json:"created_at"`
	ExpiresAt  *time.Time `json:"expires_at,omitempty"`
	LastUsedAt *time.Time `json:"last_used_at,omitempty" doc:"To within a minute."`
}

// Caller is who the server takes a request to be from.
type Caller struct {
	Role     AccessRole `json:"role" enum:"admin,viewer,scheduler,user,job"`
	User     string     `json:"user"`
	JobID    int64      `json:"job_id,omitempty" doc:"The one job that a job's token is good for."`
	Accounts []string   `json:"accounts,omitempty" doc:"Those whose jobs a user sees as their lead."`
}

// TokenPage is a page of tokens.
type TokenPage struct {
	Tokens []Token `json:"tokens"`
	More
}

// TokenRequest describes a token to make.
type TokenRequest struct {
	Name       string     `json:"name" doc:"What it is for."`
	Role       AccessRole `json:"role,omitempty" enum:"admin,viewer,scheduler,metrics,user" default:"user"`
	User       string     `json:"user,omitempty" doc:"Whose it is. For the role user, the caller if left out."`
	ExpiresInS int64      `json:"expires_in_s,omitempty" minimum:"0" maximum:"3155760000" doc:"Left out or 0, 90 days, or for ever for the roles scheduler and metrics. Over 365 days, only for an admin."`
	Forever    bool       `json:"forever,omitempty" doc:"It does not expire. Only for an admin."`
}

// NewToken is a token with its secret, which is shown this once.
type NewToken struct {
	Token
	Secret string `json:"token" doc:"Shown this once: the server keeps only its hash."`
}

// SignInLink signs one browser in.
type SignInLink struct {
	Path string `json:"path" doc:"What follows the server's address."`
}
