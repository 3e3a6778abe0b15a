// Package problem writes HTTP errors as RFC 9457 problem details, for handlers
// that do not go through huma.
package problem

import (
	"encoding/json"
	"net/http"
)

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
