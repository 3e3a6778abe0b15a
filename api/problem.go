package api

import "fmt"

// Problem is a request's refusal, as RFC 9457 has it. Its text is safe to show to
// whoever asked.
type Problem struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

// Refuse returns a *Problem with an HTTP status.
func Refuse(status int, format string, args ...any) error {
	return &Problem{status, fmt.Sprintf(format, args...)}
}
