// Package metrics serves Prometheus metrics on job health and on the server. No
// label takes a value that a user or a job can choose freely, so the number of
// series is bounded.
package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
)

// Metrics is one server's registry.
type Metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

// New returns the metrics of the process, its requests, its judge, and the site in db.
func New(db *pgxpool.Pool, judgeLag func() time.Duration) *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rankwatch_http_requests_total", Help: "Requests answered, by route and status.",
		}, []string{"route", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rankwatch_http_request_seconds", Help: "Time to answer a request, websockets apart.",
			Buckets: []float64{.01, .05, .25, 1, 5},
		}, []string{"route"}),
	}
	m.registry.MustRegister(m.requests, m.seconds, newSite(db),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Gauge("rankwatch_database_connections_in_use", "Connections of the pool that are busy.",
		func() int { return int(db.Stat().AcquiredConns()) })
	m.Gauge("rankwatch_judge_lag_seconds", "How long ago this server had last judged all of its launches.",
		func() int { return int(judgeLag().Seconds()) })
	return m
}

// Gauge adds a figure that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() int) {
	m.Add(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) }))
}

// Add registers another part's own metrics.
func (m *Metrics) Add(collectors ...prometheus.Collector) { m.registry.MustRegister(collectors...) }

// Mount adds /metrics.
func (m *Metrics) Mount(router chi.Router, guard *auth.Authenticator) {
	router.With(guard.Require(auth.Scrape)).Get("/metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}).ServeHTTP)
}

// Observe is middleware that counts and times requests by their route's pattern.
func (m *Metrics) Observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start, wrapped := time.Now(), middleware.NewWrapResponseWriter(w, r.ProtoMajor)
		next.ServeHTTP(wrapped, r)
		if wrapped.Status() == 0 {
			return // a websocket, or a caller that left before any answer
		}
		route := chi.RouteContext(r.Context()).RoutePattern()
		m.requests.WithLabelValues(route, strconv.Itoa(wrapped.Status())).Inc()
		if route != wire.PathOrders { // held open on purpose
			m.seconds.WithLabelValues(route).Observe(time.Since(start).Seconds())
		}
	})
}
