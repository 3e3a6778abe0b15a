package slurm

import (
	"fmt"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestSacctExplainsTheRunThatWasAskedAbout(t *testing.T) {
	const out = "7|1000|1050|PREEMPTED\n7|2000|2050|NODE_FAIL\n7|3000|3050|REQUEUED\n7|4000|4050|CANCELLED by 1001\n7|5000|Unknown|RUNNING\n8|1000|1050|TIMEOUT\n"
	for start, want := range map[int64]string{1000: "preempted  true", 2000: "node_failure  true", 3000: "  true", 4000: " 1001 true", 5000: "  false"} {
		job, settled := accounted(out, wire.Record{SchedulerID: "7", State: wire.Running, StartedAt: time.Unix(start, 0)})
		if got := fmt.Sprint(job.EndReason, " ", job.CancelledBy, " ", settled); got != want {
			t.Errorf("the run of %d: got %q, want %q", start, got, want)
		}
	}
}
