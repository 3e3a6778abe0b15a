package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/problem"
)

// answerTimeout is how long a request waits for Postgres before it is told to
// come again.
const answerTimeout = 10 * time.Second

// answer turns a function's result into a response.
func (in *Ingest) answer(handle func(http.ResponseWriter, *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(w, r)
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // a failed write means that the sender has gone
			return
		}
		refused := in.explain(r.Context(), err)
		in.metrics.refusals.WithLabelValues(strconv.Itoa(refused.Status)).Inc()
		if refused.Status == http.StatusTooManyRequests || refused.Status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		problem.Write(w, refused.Status, refused.Detail)
	}
}

func (in *Ingest) explain(ctx context.Context, err error) *api.Problem {
	if refused, ok := errors.AsType[*api.Problem](err); ok {
		return refused
	}
	if hasCode(err, foreignKeyViolation) {
		return &api.Problem{Status: http.StatusGone, Detail: "the job of this token is no longer kept"}
	}
	if ctx.Err() == nil {
		in.failures.Add(1)
		in.complaints.Do(func() {
			in.log.Error("ingest cannot store; collectors keep what they have and will send it again", "error", err, "failures", in.failures.Swap(0))
		})
	}
	return &api.Problem{Status: http.StatusServiceUnavailable, Detail: "the server cannot store this now; send it again"}
}
