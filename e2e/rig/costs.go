package rig

import (
	"flag"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
)

// LeastSampled is for measuring: a share that is known from heartbeats is within 5 points only after minutes.
var LeastSampled = flag.Duration("least-sampled", 0, "run each slow program whose share is sampled for at least this long")

// FindingOf returns a verdict's finding of a kind whose text has some words, or nil.
func FindingOf(v api.Verdict, kind api.FindingKind, words string) *api.Finding {
	if i := slices.IndexFunc(v.Findings, func(f api.Finding) bool { return f.Kind == kind && strings.Contains(f.Text, words) }); i >= 0 {
		return &v.Findings[i]
	}
	return nil
}

// AwaitSampled waits until a job has been sampled for so many seconds, however many those are.
func (s *Server) AwaitSampled(t *testing.T, jobID int64, seconds float64) (v api.Verdict) {
	t.Helper()
	for seen := 0.0; v.Efficiency == nil || seen < seconds; seen = v.Efficiency.Seconds {
		v = s.AwaitVerdict(t, jobID, func(v api.Verdict) bool { return v.Efficiency != nil && v.Efficiency.Seconds > seen })
	}
	return v
}

// OwnCost is the last that e2e/slow's program has printed.
func OwnCost(t *testing.T, output string) float64 {
	t.Helper()
	cost, err := strconv.ParseFloat(strings.Fields(output[strings.LastIndex(output[:strings.LastIndex(output, "\n")], "cost ")+1:])[1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return cost
}

// WantShare allows 5 points, or for a share that is known from heartbeats 4.5 standard errors.
func WantShare(t *testing.T, v api.Verdict, f *api.Finding, own float64, sampled bool) {
	t.Helper()
	if f == nil {
		t.Fatalf("the finding has gone: %+v", v.Findings)
	}
	allowed := 0.05
	if sampled {
		allowed = max(allowed, 4.5*math.Sqrt(0.25/v.Efficiency.Seconds))
	}
	t.Logf("%.3f, and by its own measure %.3f, in %.0f s: %s", f.Share, own, v.Efficiency.Seconds, f.Text)
	if math.Abs(f.Share-own) > allowed || f.Advice == "" || v.Health != api.OK {
		t.Errorf("it is %s with %+v, and measures %.3f itself", v.Health, f, own)
	}
}
