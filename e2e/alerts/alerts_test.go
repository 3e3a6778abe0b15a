// Package alerts_test follows real hangs out through the feed and a webhook.
package alerts_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/events"
)

// arrival is an event, and how long after the server logged it a client had it.
type arrival struct {
	events.Event
	delay time.Duration
}

type site struct {
	*rig.Server
	hooked chan arrival
	hang   []string
}

// newSite starts a server with one chat route, "hook", to a local receiver.
func newSite(t testing.TB) site {
	t.Helper()
	hooked := make(chan arrival, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Events []events.Event }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		for _, event := range body.Events {
			hooked <- arrival{event, time.Since(event.At)}
		}
	}))
	t.Cleanup(receiver.Close)
	config := filepath.Join(t.TempDir(), "config.yaml")
	text := fmt.Sprintf("server:\n  chat:\n    - {name: hook, service: webhook, url: %q, secret: sixteen-bytes-or-more}\n", receiver.URL)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	program := rig.OpenMPI.Compile(t, rig.Case(t, "skipped-allreduce"))
	return site{rig.Serve(t, "--config", config), hooked, rig.OpenMPI.Launch(4, program...)}
}

// dial follows the feed with another websocket library than the server's.
func (s site) dial(t testing.TB, query string) func() arrival {
	t.Helper()
	conn, _, err := websocket.Dial(t.Context(), s.URL+"/api/v1/feed?"+query, &websocket.DialOptions{ //nolint:bodyclose // Dial closes it
		HTTPHeader: http.Header{"Authorization": {"Bearer " + s.Token}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	return func() (got arrival) {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		if err := wsjson.Read(ctx, conn, &got.Event); err != nil {
			t.Fatal(err)
		}
		got.delay = time.Since(got.At)
		return got
	}
}

func (s site) nextHooked(t testing.TB) arrival {
	t.Helper()
	select {
	case got := <-s.hooked:
		return got
	case <-time.After(rig.Patience):
		t.Fatal("nothing reached the webhook")
		return arrival{}
	}
}

func TestAHangIsToldOnceThroughARestart(t *testing.T) {
	s := newSite(t)
	if test := s.Command(t, "alerts", "test", "hook"); test.Wait() != 0 {
		t.Errorf("the test message failed: %s", test.Stderr())
	}
	follower := s.Command(t, "alerts", "--json", "--after", "0")
	next := s.dial(t, "severity=warning")
	job := s.Run(t, "@channel", s.hang...)

	for _, got := range []arrival{next(), s.nextHooked(t)} {
		if got.Type != events.IncidentOpened || got.Incident.Culprits.String() != "2" || !got.Incident.Proved ||
			!strings.Contains(got.Text, "MPI_Finalize") || strings.Contains(got.Text, "@") || got.URL != s.URL+"/jobs/1" {
			t.Fatalf("got %+v with %+v", got, got.Incident)
		}
	}
	s.Stop()
	s.Start(t)
	job.Stop()
	if got := s.nextHooked(t); got.Type != events.IncidentResolved {
		t.Errorf("after the restart the webhook got %+v", got)
	}

	var seen []events.Type
	rig.Eventually(t, "the follower to have the job's end", func() (bool, any) {
		seen = nil
		for decoder := json.NewDecoder(strings.NewReader(follower.Stdout())); ; {
			var event events.Event
			if decoder.Decode(&event) != nil {
				break
			}
			if seen = append(seen, event.Type); event.ID != int64(len(seen)) {
				t.Fatalf("event %d has id %d", len(seen), event.ID)
			}
		}
		return slices.Contains(seen, events.JobEnded) && slices.Contains(seen, events.IncidentResolved), seen
	})
	seen = slices.DeleteFunc(seen, func(kind events.Type) bool { return kind == events.IncidentChanged })
	if len(seen) != 4 || seen[0] != events.JobStarted || seen[1] != events.IncidentOpened {
		t.Errorf("the follower saw %v", seen)
	}
}

// BenchmarkAlert reports the longest time from a real hang's verdict to its arrival.
func BenchmarkAlert(b *testing.B) {
	s := newSite(b)
	next := s.dial(b, "severity=warning")
	var feed, hook time.Duration
	for b.Loop() {
		job := s.Run(b, "hang", s.hang...)
		feed, hook = max(feed, next().delay), max(hook, s.nextHooked(b).delay)
		job.Stop()
		for got := next(); got.Type != events.IncidentResolved; {
			got = next()
		}
		s.nextHooked(b)
	}
	b.ReportMetric(float64(feed.Milliseconds()), "worst-ms-to-websocket")
	b.ReportMetric(float64(hook.Milliseconds()), "worst-ms-to-webhook")
}
