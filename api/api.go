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

type (
	// RankSet is written as "0-63,96".
	RankSet = rankset.Set
	// Site is a place in a program.
	Site = wire.Site
	// Scheduler is a name such as "slurm", or "none".
	Scheduler = wire.Scheduler
	// JobState is a job's state, whatever its scheduler calls it.
	JobState = wire.JobState
	// Record is what a scheduler knows of a job.
	Record = wire.Record
	// Listing is all of a cluster's records.
	Listing = wire.Listing
	// Receipt is the answer to a listing.
	Receipt = wire.Receipt
	// Outcome is what came of an order in a receipt.
	Outcome = wire.Outcome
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
