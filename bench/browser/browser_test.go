// Package browser_test measures the dashboard in Chromium, on simulated ranks:
//
//	go test ./bench/browser -run '^$' -bench . -benchtime 1x
//
// The browser, the server, Postgres and the simulator share the machine.
package browser_test

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/heapprofiler"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/units"
)

var (
	ranks   = flag.Int("ranks", 100_000, "simulated ranks in the job")
	perNode = flag.Int("per-node", 128, "ranks on each simulated node")
	updates = flag.Int("updates", 12, "updates to measure in each colouring; raise it to watch memory for longer")
)

// BenchmarkJobPage opens the page of a large hung job, and watches it update.
func BenchmarkJobPage(b *testing.B) {
	server := rig.Serve(b)
	page := simulate(b, server)
	tab := chromium.Open(b)
	tab.Go(server.SignInLink(b))
	chromium.Call(tab, network.Enable, network.EnableParams{})
	// The thread's own clock leaves out the time that other processes had the core.
	chromium.Call(tab, performance.Enable, performance.EnableParams{TimeDomain: performance.EnableTimeDomainThreadTicks})
	socket := watchSocket(tab)

	var paints []time.Duration
	for range 5 {
		tab.Go(page)
		paints = append(paints, tab.Painted())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(median(paints)), "paint-ms")
	b.ReportMetric(milliseconds(slices.Max(paints)), "worst-paint-ms")

	socket.await(b, 5)
	b.ReportMetric(heap(tab), "heap-before-MB")
	for _, mode := range []string{"state", "cpu", "call"} {
		tab.Set("#mode", mode)
		socket.await(b, 2)
		script, count, bytes := scriptTime(tab), socket.messages.Load(), socket.bytes.Load()
		socket.await(b, *updates)
		n := float64(socket.messages.Load() - count)
		b.ReportMetric(milliseconds(scriptTime(tab)-script)/n, mode+"-script-ms/update")
		b.ReportMetric(float64(socket.bytes.Load()-bytes)/1000/n, mode+"-kB/update")
	}
	b.ReportMetric(heap(tab), "heap-after-MB")
}

// simulate runs a job in which one rank has stopped, and returns its page.
func simulate(b *testing.B, server *rig.Server) string {
	b.Helper()
	spec := simulated.Spec{Ranks: *ranks, RanksPerNode: *perNode, Trouble: simulated.Stopped, Culprit: int32(*ranks * 3 / 5), TroubleAfter: -time.Minute}
	job, err := simulated.NewServer(server.URL, server.Token).Open(b.Context(), spec)
	if err != nil {
		b.Fatal(err)
	}
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := job.Run(ctx); err != nil && ctx.Err() == nil {
				b.Logf("the machine is overloaded, so times will be too long: %v", err)
			}
		}
	})
	b.Cleanup(func() {
		cancel()
		running.Wait()
	})
	server.AwaitJob(b, "simulated", func(job api.Job) bool { return job.Culprits.Len() == 1 })
	return fmt.Sprintf("%s/jobs/%d", server.URL, job.ID)
}

// socket counts what the page's websocket receives.
type socket struct{ messages, bytes atomic.Int64 }

func watchSocket(tab *chromium.Tab) *socket {
	s := &socket{}
	events := chromedp.Events(tab.Context, network.WebSocketFrameReceived)
	go func() {
		for event, err := range events {
			if err == nil {
				s.bytes.Add(int64(base64.StdEncoding.DecodedLen(len(event.Response.PayloadData))))
				s.messages.Add(1)
			}
		}
	}()
	return s
}

func (s *socket) await(b *testing.B, messages int) {
	b.Helper()
	for range messages {
		seen := s.messages.Load()
		rig.Eventually(b, "an update", func() (bool, any) { return s.messages.Load() > seen, seen })
	}
}

func scriptTime(tab *chromium.Tab) time.Duration {
	for _, metric := range chromium.Call(tab, performance.GetMetrics, cdp.Empty{}).Metrics {
		if metric.Name == "ScriptDuration" {
			return units.Seconds(metric.Value)
		}
	}
	return 0
}

// heap is the megabytes that the page's scripts, buffers and elements hold on to.
func heap(tab *chromium.Tab) float64 {
	chromium.Call(tab, heapprofiler.CollectGarbage, cdp.Empty{})
	usage := chromium.Call(tab, runtime.GetHeapUsage, cdp.Empty{})
	return (usage.UsedSize + usage.EmbedderHeapUsedSize + usage.BackingStorageSize) / 1e6
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
