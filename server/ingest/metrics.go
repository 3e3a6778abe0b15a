package ingest

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	heartbeats, outputBytes prometheus.Counter
	refusals                *prometheus.CounterVec
	wait                    prometheus.Histogram
	interval                prometheus.GaugeFunc
}

func newMetrics(interval func() time.Duration) *metrics {
	const prefix = "rankwatch_ingest_"
	return &metrics{
		heartbeats: prometheus.NewCounter(prometheus.CounterOpts{
			Name: prefix + "heartbeats_total", Help: "Rank heartbeats that this server has acknowledged.",
		}),
		outputBytes: prometheus.NewCounter(prometheus.CounterOpts{
			Name: prefix + "output_bytes_total", Help: "Bytes of output that this server has acknowledged.",
		}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "refusals_total", Help: "Requests from collectors that were refused, by HTTP status.",
		}, []string{"status"}),
		wait: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "wait_seconds", Help: "Time from a batch's arrival to its commit.",
			Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5},
		}),
		interval: prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: prefix + "beat_interval_seconds", Help: "The least interval that collectors are asked to keep; 0 for none.",
		}, func() float64 { return interval().Seconds() }),
	}
}

// Collectors returns this server's metrics of ingest, for a registry.
func (in *Ingest) Collectors() []prometheus.Collector {
	m := in.metrics
	return []prometheus.Collector{m.heartbeats, m.outputBytes, m.refusals, m.wait, m.interval}
}
