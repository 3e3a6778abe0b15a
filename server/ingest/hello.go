package ingest

import (
	"context"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/jobs"
)

// Hellos that one user may send. Every node of a large job sends one at once.
const (
	helloRate  = 500
	helloBurst = 20_000
)

// hello trades a user's credential for the token of one job.
func (in *Ingest) hello(w http.ResponseWriter, r *http.Request) (any, error) {
	var hello wire.Hello
	if err := readJSON(w, r, &hello); err != nil {
		return nil, err
	}
	principal := auth.From(r.Context())
	owner := principal.User
	if principal.Role == auth.RoleAdmin && hello.Job.User != "" {
		owner = hello.Job.User
	}
	if !in.hellos.of(owner[:min(len(owner), wire.MaxNameBytes)]).Allow() {
		return nil, api.Refuse(http.StatusTooManyRequests, "too many hellos: the limit is %d a second for each user", helloRate)
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	id, err := in.registry.open(ctx, owner, hello.Job)
	if err != nil {
		return nil, jobs.Blame(err, http.StatusBadRequest)
	}
	return wire.Welcome{JobID: id, Token: in.auth.MintJobToken(principal, id, owner)}, nil
}

// end records how the command under `rankwatch run` finished.
func (in *Ingest) end(w http.ResponseWriter, r *http.Request) (any, error) {
	var end wire.End
	if err := readJSON(w, r, &end); err != nil {
		return nil, err
	}
	if end.State != wire.Completed && end.State != wire.Failed && end.State != wire.Cancelled {
		return nil, api.Refuse(http.StatusBadRequest, "the state %.40q is not completed, failed or cancelled", end.State)
	}
	if end.ExitCode < -1 || end.ExitCode > 255 {
		return nil, api.Refuse(http.StatusBadRequest, "the exit code %d is outside -1 to 255", end.ExitCode)
	}
	jobID := auth.From(r.Context()).JobID
	if err := in.admit(sender{jobID: jobID}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	return struct{}{}, jobs.Blame(jobs.End(ctx, in.db, jobID, end.State, &end.ExitCode), http.StatusBadRequest)
}
