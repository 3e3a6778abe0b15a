package node

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestSamplesDoNotKeepStepWithAProgram(t *testing.T) {
	const samples = 3000
	for _, step := range []time.Duration{time.Second / 2, time.Second, 2 * time.Second, 3 * time.Second} {
		var r rhythm
		var now time.Duration
		random, computing := rand.New(rand.NewPCG(1, 2)), 0
		for n := range time.Duration(samples) {
			if now += r.gap(time.Second, random.Float64()); now%step < step/3 {
				computing++
			}
			if drift := now - (n+1)*time.Second; drift.Abs() > time.Second+time.Millisecond {
				t.Fatalf("sample %d is %s from its place", n, drift)
			}
		}
		if share := float64(computing) / samples; math.Abs(share-1.0/3) > 0.03 {
			t.Errorf("a third of each %s shows as %.0f%%", step, 100*share)
		}
	}
}
