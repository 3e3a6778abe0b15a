package views

import (
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/server/jobs"
)

func TestWhoseThresholdsHold(t *testing.T) {
	const s, m = time.Second, time.Minute
	site := Thresholds{BusyAfter: 20 * m, ByPartition: []PartitionThresholds{
		{Partitions: []string{"gpu"}, Clusters: []string{"small"}, StallAfter: 5 * s},
		{Partitions: []string{"gpu", "long"}, StallAfter: 2 * m, HungAfter: 60 * m},
	}}
	for name, c := range map[string]struct {
		launch            jobs.Launch
		stall, hung, busy time.Duration
	}{
		"the site's":          {jobs.Launch{Partition: "cpu"}, 30 * s, 10 * m, 20 * m},
		"a partition's":       {jobs.Launch{Partition: "gpu", Cluster: "big"}, 2 * m, 60 * m, 20 * m},
		"the first that fits": {jobs.Launch{Partition: "gpu", Cluster: "small"}, 5 * s, 10 * m, 20 * m},
		"the job's own":       {jobs.Launch{Partition: "long", StallAfter: 9 * s, BusyAfter: m}, 9 * s, 60 * m, m},
		"an earlier run's":    {jobs.Launch{Earlier: jobs.Waits{Blocked: 2 * m, Busy: 40 * m}}, 3 * m, 10 * m, 60 * m},
		"learning has an end": {jobs.Launch{Recovered: jobs.Waits{Blocked: 999 * m, Busy: 999 * m}}, 10 * m, 10 * m, 240 * m},
	} {
		if got := site.Limits(c.launch); got.StallAfter != c.stall || got.HungAfter != c.hung || got.BusyAfter != c.busy {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
