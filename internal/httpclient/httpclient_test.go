package httpclient

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/endpoint"
)

func TestRefusalIsAProblem(t *testing.T) {
	const answered = "the server answered 429 Too Many Requests"
	for body, detail := range map[string]string{
		`{"detail": "slow\ndown"}`: answered + ": slow down",
		`{"detail": "no", "errors": [{"location": "query.limit", "message": "is too high"}]}`: answered + ": no: query.limit is too high",
		"<html>a proxy's page</html>": answered,
	} {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3")
			http.Error(w, body, http.StatusTooManyRequests)
		}))
		defer site.Close()
		server := endpoint.Endpoint{URL: site.URL + "/prefix", HTTP: site.Client()}
		_, err := Exchange(t.Context(), server, "", Request{Method: http.MethodGet, Path: "/path"})
		want := api.Problem{Status: http.StatusTooManyRequests, Detail: detail, Path: "/path", RetryAfter: 3 * time.Second}
		if got, ok := errors.AsType[*api.Problem](err); !ok || *got != want {
			t.Errorf("%s: got %#v, want %#v", body, err, want)
		}
	}
}
