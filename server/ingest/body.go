package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/api"
)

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
