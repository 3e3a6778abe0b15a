package metrics_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
	"github.com/rankwatch/rankwatch/server/metrics"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const rules = "../../deploy/prometheus-rules.yml"

func TestMetricsAndTheExampleRules(t *testing.T) {
	const token = "an-admin-token-for-tests"
	db := pgtest.New(t)
	guard, err := auth.New(t.Context(), db, auth.Config{AdminToken: token}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	m, router := metrics.New(db, func() time.Duration { return time.Minute }), chi.NewRouter()
	router.Use(m.Observe)
	m.Mount(router, guard)
	get := func(path string) string {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		router.ServeHTTP(reply, request)
		return reply.Body.String()
	}
	eventstest.Open(t, db, eventstest.Incident{Name: "free-text"})
	if _, err := db.Exec(t.Context(), `INSERT INTO chat_routes (name, last_event_id) VALUES ('ops', 0)`); err != nil {
		t.Fatal(err)
	}
	get("/free-text")
	text := get("/metrics")

	for _, line := range []string{
		`rankwatch_jobs{health="hung"} 1`, `rankwatch_jobs{health="ok"} 0`, `rankwatch_ranks{health="hung"} 4`,
		`rankwatch_open_incidents{kind="missing_rank"} 1`, `rankwatch_database_up 1`, `rankwatch_judge_lag_seconds 60`,
		`rankwatch_http_requests_total{code="404",route=""} 1`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if strings.Contains(text, "free-text") {
		t.Error("a job's name or a request's path became a label")
	}
	source, err := os.ReadFile(rules)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`rankwatch_\w+`).FindAllString(string(source), -1) {
		if !strings.Contains(text, "# TYPE "+name+" ") {
			t.Errorf("the rules use %s, which is not served", name)
		}
	}
	for _, args := range [][]string{{"check", "rules", rules}, {"check", "metrics"}} {
		promtool := exec.Command("promtool", args...)
		promtool.Stdin = strings.NewReader(text)
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}

	db.Close()
	if text := get("/metrics"); !strings.Contains(text, "rankwatch_database_up 0\n") || strings.Contains(text, "rankwatch_jobs{") {
		t.Errorf("with no database the metrics are:\n%s", text)
	}
}
