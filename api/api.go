// Package api has the JSON types of rankwatch's REST API, which the server and its
// clients share.
package api

import (
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Root starts the path of every operation.
const Root = "/api/v1"

// More is the part of an answer that leads to the next page.
type More struct {
	Next string `json:"next" doc:"The cursor of the next page; empty on the last."`
}

// These are in the API's types, and in what collectors send too.
type (
	RankSet   = rankset.Set    // written as "0-63,96"
	Site      = wire.Site      // a place in a program
	Scheduler = wire.Scheduler // such as "slurm", or "none"
	JobState  = wire.JobState
	Record    = wire.Record  // what a scheduler knows of a job
	Listing   = wire.Listing // all of a cluster's records
	Receipt   = wire.Receipt // the answer to a listing
	Outcome   = wire.Outcome // what came of an order in a receipt
)

// Problem is a request's refusal, as RFC 9457 has it. Its text is safe to show to
// whoever asked.
type Problem struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`

	// These are known to whoever asked, and are not in the body.
	Path       string        `json:"-"` // of the request
	RetryAfter time.Duration `json:"-"` // zero if the server did not say
}

func (p *Problem) Error() string { return p.Detail }

// Refuse returns a *Problem with an HTTP status.
func Refuse(status int, format string, args ...any) error {
	return &Problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}
