// Package problem answers a request that fails, as RFC 9457 has it.
package problem

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
)

// ErrNotFound means that there is no such thing, or none that the caller may see.
// Wrap it in what was looked for: the caller is told the whole text.
var ErrNotFound = errors.New("not found")

// Of returns what the caller is told about an error, or nil if the error is ours.
func Of(err error) *api.Problem {
	if errors.Is(err, ErrNotFound) {
		return &api.Problem{Status: http.StatusNotFound, Detail: err.Error()}
	}
	refusal, _ := errors.AsType[*api.Problem](err)
	return refusal
}

// Write answers with the status and a sentence that names the cause.
func Write(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	// A failed write means that the client has gone.
	_ = json.NewEncoder(w).Encode(struct {
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, detail})
}
