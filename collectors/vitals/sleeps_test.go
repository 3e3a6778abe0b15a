package vitals

import (
	"testing"
	"time"
)

func TestSleepIsPutDownToItsCause(t *testing.T) {
	const ms = time.Millisecond
	type caught = [sleepKinds]int
	for name, c := range map[string]struct {
		asleep        time.Duration
		times, faults uint64
		stored        int64
		caught        caught
		files, swap   time.Duration
	}{
		"swapping that no heartbeat caught": {4000 * ms, 160_000, 160_000, 700e6, caught{}, 0, 4000 * ms},
		"and one other sleep that was":      {4000 * ms, 160_001, 160_000, 700e6, caught{forOthers: 1}, 0, 3200 * ms},
		"swapping to a slow disk":           {8000 * ms, 1000, 1000, 4e6, caught{forSwap: 8}, 0, 8000 * ms},
		"swapping to memory, beside naps":   {4000 * ms, 40, 160_000, 0, caught{}, 0, 2 * ms},
		"a little swapping, beside naps":    {2000 * ms, 8080, 8000, 32e6, caught{forOthers: 1}, 0, 320 * ms},
		"heartbeats outweigh the counts":    {4000 * ms, 160_000, 160_000, 700e6, caught{forOthers: 297, forSwap: 99}, 0, 1030 * ms},
		"writes that no heartbeat caught":   {2000 * ms, 9000, 0, 3e9, caught{}, 2000 * ms, 0},
		"writes to the cache, beside naps":  {2000 * ms, 20, 0, 3e9, caught{}, 20 * ms, 0},
		"a slow file system":                {9000 * ms, 10, 0, 0, caught{forOthers: 1, forFiles: 2}, 6000 * ms, 0},
		"naps alone":                        {9000 * ms, 9000, 0, 0, caught{}, 0, 0},
	} {
		s := sleeps{caught: c.caught}
		s.add(c.asleep, c.times, c.faults, c.stored)
		if got := s.byCause(); got[forFiles].Round(ms) != c.files || got[forSwap].Round(ms) != c.swap {
			t.Errorf("%s: %v for files and %v for swap", name, got[forFiles], got[forSwap])
		}
	}
}
