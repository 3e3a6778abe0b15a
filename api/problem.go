package api

import (
	"fmt"
	"time"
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
