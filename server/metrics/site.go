package metrics

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rankwatch/rankwatch/api"
)

const scrapeTimeout = 5 * time.Second

// siteGauge is a metric whose series are the rows of a query: the label's value
// ("" if it has no label), then the figure.
type siteGauge struct {
	name, help, label, sql string
}

// These have a row for every value, so that a series at 0 does not go missing.
var (
	byHealth = fromEach(api.AllHealths()) + `LEFT JOIN jobs ON health = v AND ended_at IS NULL AND state = 'running' AND watched GROUP BY v`
	byKind   = fromEach(api.Troubles()) + `LEFT JOIN incidents ON kind = v AND resolved_at IS NULL GROUP BY v`
)

func fromEach[Word ~string](words []Word) string {
	return `FROM unnest(string_to_array('` + strings.Trim(fmt.Sprint(words), "[]") + `', ' ')) v `
}

// site reads the state of the whole site from Postgres, so every server gives the same figures.
type site struct {
	db     *pgxpool.Pool
	gauges []siteGauge
}

func newSite(db *pgxpool.Pool) site {
	return site{db, []siteGauge{
		{"rankwatch_jobs", "Running, watched jobs.", "health", `SELECT v, count(id) ` + byHealth},
		{"rankwatch_ranks", "Ranks of running, watched jobs.", "health", `SELECT v, coalesce(sum(size), 0) ` + byHealth},
		{"rankwatch_unwatched_jobs", "Running jobs with no collector.", "",
			`SELECT '', count(*) FROM jobs WHERE ended_at IS NULL AND state = 'running' AND NOT watched`},
		{"rankwatch_open_incidents", "Incidents that have not resolved.", "kind", `SELECT v, count(id) ` + byKind},
		{"rankwatch_chat_oldest_waiting_seconds", "Age of the oldest message that a chat route has not taken.", "route", `
			SELECT name, coalesce(extract(epoch FROM now() - min(queued_at)), 0)
			FROM chat_routes LEFT JOIN chat_outbox ON route = name AND done_at IS NULL
			     AND (owner IS NULL OR failures > 0) GROUP BY name`},
		{"rankwatch_database_bytes", "Size of the database.", "", `SELECT '', pg_database_size(current_database())`},
	}}
}

// Describe describes nothing, which tells the registry not to query at start-up.
func (site) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out what it cannot read, and says so in rankwatch_database_up.
func (s site) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	up := 1.0
	for _, gauge := range s.gauges {
		var label string
		var value float64
		rows, _ := s.db.Query(ctx, gauge.sql)
		_, err := pgx.ForEachRow(rows, []any{&label, &value}, func() error {
			out <- gauge.series(label, value)
			return nil
		})
		if err != nil {
			up = 0
		}
	}
	out <- siteGauge{name: "rankwatch_database_up", help: "Whether Postgres answered this scrape."}.series("", up)
}

func (g siteGauge) series(label string, value float64) prometheus.Metric {
	var names, values []string
	if g.label != "" {
		names, values = []string{g.label}, []string{label}
	}
	return prometheus.MustNewConstMetric(prometheus.NewDesc(g.name, g.help, names, nil), prometheus.GaugeValue, value, values...)
}
