package ingest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func (s *server) eventually(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *server) heardSince() time.Time {
	_, since, err := frames.Clock(s.t.Context(), s.db)
	s.must(err)
	return since
}

func printed(offset int, data []byte) *wire.Batch {
	return &wire.Batch{Node: "n1", Output: []wire.Chunk{{Launch: "world", Stream: wire.Stdout, Offset: int64(offset), Data: data}}}
}

func TestABurstOf100MBIsHeldWhole(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	sent, stored := sha256.New(), sha256.New()
	for i := range 50 {
		data := bytes.Repeat(fmt.Appendf(nil, "%099d\n", i), 20_000)
		sent.Write(data)
		s.send(job, printed(i*len(data), data))
	}
	s.must(s.trim(t.Context()))
	s.must(output.Select(s.db, s.launchID(job), new(int32(0)), wire.Stdout).WriteBytes(t.Context(), stored))
	s.want("checksum", stored.Sum(nil), sent.Sum(nil))
}

func TestAJobOverItsQuotaIsTrimmedByItself(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{OutputQuota: units.MB})
	job := s.open(adminToken, "a", "ada")
	s.send(job, printed(0, bytes.Repeat([]byte("line\n"), 600_000)))
	s.eventually("the trim", func() bool { return s.query(`SELECT sum(length(data)) < 1e6 FROM output`) == "true" })
}

func TestOutputBeyondTheRateIsRefusedButItsHeartbeatsAreStored(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{OutputRate: 2 * units.MB, BeatInterval: 5 * time.Second})
	noisy, quiet := s.open(adminToken, "a", "ada"), s.open(adminToken, "b", "ada")
	for range 100 { // puts the job minutes in debt
		s.outputRates.of(noisy.JobID).ReserveN(time.Now(), int(8*units.MB))
	}
	batch := beats("n1", 1)
	batch.Output = printed(0, []byte("more\n")).Output

	status, answer := s.post(wire.PathBatch, noisy.Token, s.encode(batch))
	s.want(answer, []any{status, strings.Contains(answer, "2.0 MB a second")}, []any{http.StatusTooManyRequests, true})
	s.want("its nodes", len(s.latest(noisy)), 1)
	_, answer = s.post(wire.PathBatch, quiet.Token, s.encode(batch))
	s.want("the other job's answer", answer, `{"interval_ns":5000000000}`+"\n")
}

func TestANodeThatAsksTooOftenIsRefused(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{RequestRate: 1})
	job := s.open(adminToken, "a", "ada")
	s.eventually("a refusal", func() bool {
		status, answer := s.post(wire.PathBatch, job.Token, s.encode(&wire.Batch{Node: "n1"}))
		return status == http.StatusTooManyRequests && strings.Contains(answer, "1 a second for each node")
	})
	status, _ := s.post(wire.PathBatch, job.Token, s.encode(beats("n2", 1)))
	s.want("another node", status, http.StatusOK)
}

func TestOurOwnBacklogIsNotSilence(t *testing.T) {
	s := serve(t, pgtest.New(t), Config{})
	job := s.open(adminToken, "a", "ada")
	s.send(job, beats("n1", 1))

	// Pulses still reach Postgres; only frames are held up.
	block, err := s.db.Begin(t.Context())
	s.must(err)
	defer func() { _ = block.Rollback(t.Context()) }()
	_, err = block.Exec(t.Context(), `LOCK latest_frames`)
	s.must(err)
	blockedAt := time.Now()
	var sender sync.WaitGroup
	sender.Go(func() { s.send(job, beats("n1", 2)) })
	s.eventually("silence to be excused", func() bool { return s.heardSince().After(blockedAt.Add(lateAfter)) })

	s.must(block.Rollback(t.Context()))
	sender.Wait()
	s.want("frames", s.query(`SELECT array_agg(seq ORDER BY seq) FROM frames`), "{1,2}")
	s.eventually("silence to count again", func() bool { return time.Since(s.heardSince()) > 2*frames.PulseInterval })
}

func TestPaceSlowsUnderLastingStrainAndRecovers(t *testing.T) {
	var p throttle
	now := time.Now()
	run := func(lasting time.Duration, requests int, wait time.Duration) (keptUp bool) {
		for range lasting / frames.PulseInterval {
			for range requests {
				p.observe(wait)
			}
			now = now.Add(frames.PulseInterval)
			keptUp = p.review(now, 0)
		}
		return keptUp
	}
	for _, step := range []struct {
		what          string
		lasting, wait time.Duration
		requests      int
		keptUp        bool
		interval      time.Duration
	}{
		{"at ease", time.Minute, 50 * time.Millisecond, 400, true, 0},
		{"a few requests on a slow machine", time.Minute, 3 * time.Second, 4, false, 0},
		{"a hiccup", 2 * time.Second, 3 * time.Second, 400, false, 0},
		{"at ease again", time.Second, 0, 400, true, 0},
		{"strain", 4 * time.Second, 1500 * time.Millisecond, 400, true, 2 * time.Second},
		{"overload", time.Minute, 3 * time.Second, 400, false, maxInterval},
		{"some ease", 90 * time.Second, 0, 400, true, maxInterval / 2},
		{"long ease", 5 * time.Minute, 0, 400, true, 0},
	} {
		if keptUp := run(step.lasting, step.requests, step.wait); keptUp != step.keptUp || p.interval() != step.interval {
			t.Errorf("%s: kept up %t with interval %s, want %t and %s", step.what, keptUp, p.interval(), step.keptUp, step.interval)
		}
	}
}

func TestTheClockFollowsTheDatabaseOnlyWhereItIsProvedWrong(t *testing.T) {
	var c clock
	asked := time.Now()
	c.set(asked, asked.Add(4*time.Second), asked.Add(5*time.Second))
	if offset := c.offset.Load(); offset != 0 {
		t.Errorf("a slow answer moved the clock by %s", time.Duration(offset))
	}
	c.set(asked, asked.Add(-time.Hour), asked.Add(time.Millisecond))
	if offset := time.Duration(c.offset.Load()); offset != -time.Hour {
		t.Errorf("a database an hour behind moved the clock by %s", offset)
	}
}
