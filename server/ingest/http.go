package ingest

import (
	"bytes"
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

const (
	maxJSONBytes = 64 << 10
	// Bodies up to this size are not counted against bodyMemory, so that plain
	// heartbeats never queue behind large uploads.
	smallBody   = 32 << 10
	readTimeout = 30 * time.Second
)

func tooLong(limit int64) error {
	return api.Refuse(http.StatusRequestEntityTooLarge, "the request is too large: the limit is %d bytes", limit)
}

// readBody reads at most limit bytes, and does not wait for ever for them.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, tooLong(limit)
	}
	// Only a test's recorder has no deadlines. One that is left set would cancel the request.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout))
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLong(limit)
	}
	if err != nil {
		return nil, api.Refuse(http.StatusRequestTimeout, "the request did not arrive whole: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body.Bytes(), nil
}

// readJSON passes over fields that it does not know: they are a newer collector's.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	body, err := readBody(w, r, maxJSONBytes)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return api.Refuse(http.StatusBadRequest, "the request is not the JSON that %s takes: %v", r.URL.Path, err)
	}
	return nil
}
