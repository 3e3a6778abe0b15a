package steps

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const pace = 3 * time.Second

// play prints what a program does in each of its first twelve turns.
func play(header string, turn func(i int) string) (*Finder, time.Duration) {
	f, now := New(nil, 0), time.Duration(0)
	f.Write(wire.Stdout, []byte(header), now)
	for i := 1; i <= 12; i++ {
		now += pace
		f.Write(wire.Stdout, []byte(turn(i)), now)
	}
	return f, now
}

// format has the turn's number in place of #, and a hundred times that in place of ##.
func format(text string) func(int) string {
	return func(i int) string {
		return strings.NewReplacer("##", fmt.Sprint(100*i), "#", fmt.Sprint(i), "@", fmt.Sprint(3*i), "~", fmt.Sprint(float64(i)/20)).Replace(text)
	}
}

func TestCountersAreFound(t *testing.T) {
	for name, c := range map[string]struct{ header, turn, want string }{
		"a step":                     {"", "step ## residual 1.5e-3\n", "step 1200/0"},
		"a total":                    {"", "Step # of 500\n", "step 12/500"},
		"a cycle with its time":      {"", "Cycle # t = ~ dt = 0.05\n", "cycle 12/0"},
		"time, with inner solves":    {"", "Time = ~\n\nGAMG: Solving for p, No Iterations 7\nExecutionTime = @ s  ClockTime = @ s\n", "time 0.6/0"},
		"a table's row":              {"   Step   Temp   Press\n", "    ##   1.6543   -4.75\n", "step 1200/0"},
		"a row with no header":       {"", "## KSP Residual norm 1.2e-03\n", "step 1200/0"},
		"a bar":                      {"", "\r #%|##5     | #/100 [00:10<01:00,  1.20it/s]", "step 12/100"},
		"a bar with no total":        {"", "\r#it [00:10,  1.20it/s]\r", "iteration 12/0"},
		"a percentage":               {"", "progress: #%\n", "percent 12/100"},
		"behind a time stamp":        {"", "2030-01-01 10:00:# INFO \x1b[32mepoch #\x1b[0m loss=0.3\n", "epoch 12/0"},
		"not the iterations in each": {"", "step #\n iter 1\n iter 2\n iter 3\n", "step 12/0"},
		"not the wall time":          {"", "wall time @ memory ## MB iteration #\n", "iteration 12/0"},
	} {
		f, now := play(c.header, format(c.turn))
		got := f.Counter(now + time.Second)
		if text := fmt.Sprint(got.Unit, " ", got.Value(), "/", got.Total); text != c.want || got.SinceStep != time.Second || got.LongestStep != pace {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
		if rate := got.Value() / now.Seconds(); math.Abs(got.PerSecond/rate-1) > 0.01 {
			t.Errorf("%s: %g a second, want %g", name, got.PerSecond, rate)
		}
	}
}

func TestOtherNumbersAreNoCounters(t *testing.T) {
	for _, turn := range []string{
		"waiting for a licence, attempt #\n", "retry # of 100\n", "heartbeat #\n", "elapsed @\n", "memory in use: ## MB\n", "10:00:# all is well\n",
		"max step ##\n", "step 7\n", "timestamp 17000000##\n", "disk #% full\n",
	} {
		if f, now := play("", format(turn)); f.Counter(now).HasStep {
			t.Errorf("%q gives %+v", turn, f.Counter(now))
		}
	}
	stages := strings.Fields("read split mesh refine solve smooth check pack write plot sum clean")
	if f, now := play("", func(i int) string { return fmt.Sprintf("Step %d: %s\n", i, stages[i-1]) }); f.Counter(now).HasStep {
		t.Errorf("a list of stages gives %+v", f.Counter(now))
	}
}

func TestStepsLoseTheirRhythmOnceTheProgramMovesOn(t *testing.T) {
	for after, rhythm := range map[string]bool{
		"":                                 true,
		"step 12 rejected, halving dt\n":   true,
		"Simulation complete\n":            false,
		"Sorting\nMerging\nWriting mesh\n": false,
		"step 100/100\n":                   false,
	} {
		f, now := play("", format("step #/100\n"))
		f.Write(wire.Stdout, []byte(after), now+pace)
		if got := f.Counter(now + time.Hour); !got.HasStep || (got.LongestStep > 0) != rhythm {
			t.Errorf("after %q: %+v", after, got)
		}
	}
}

func TestUnflushedStepsCountOnce(t *testing.T) {
	f, held := New(nil, 0), ""
	for i := 1; i <= 6; i++ {
		held += fmt.Sprintf("step %d\n", i)
		f.Peek([]byte(held), time.Duration(i)*pace)
	}
	f.Write(wire.Stdout, []byte(held+"step 7\n"), 7*pace)
	if got := f.Counter(7 * pace); got.Step != 7 || got.LongestStep != pace || math.Abs(got.PerSecond*pace.Seconds()-1) > 0.01 {
		t.Errorf("got %+v", got)
	}
}

func TestAPatternIsReadAcrossChunks(t *testing.T) {
	f := New(regexp.MustCompile(`pass (\d+)`), 0)
	for i, test := range []struct {
		chunk     string
		step, age int
	}{
		{"pass 1\npass 2\nstep 9\npas", 2, 0},
		{"s 3", 2, 1},
		{"4 done\n", 34, 0},
		{"pass 34\npass 99999999999999999999\n", 34, 1},
		{"pass 35\rpass 36\r", 36, 0},
	} {
		f.Write(wire.Stdout, []byte(test.chunk), time.Duration(i))
		if got := f.Counter(time.Duration(i)); !got.HasStep || int(got.Step) != test.step || int(got.SinceStep) != test.age {
			t.Errorf("after %q: step %d, %d old", test.chunk, got.Step, got.SinceStep)
		}
	}
	if f.Write(wire.Stdout, make([]byte, 1<<20), 9); len(f.unfinished[wire.Stdout]) > maxLineBytes {
		t.Errorf("an endless line is kept at %d bytes", len(f.unfinished[wire.Stdout]))
	}
}

func FuzzCountersCanBeSent(f *testing.F) {
	f.Add("step # of 1e999\ntime 1e-320\n#/0 -#% \x1b[")
	f.Add("Step A\n# 1e308\n#%|")
	f.Fuzz(func(t *testing.T, turn string) {
		finder, now := play(turn, format(turn))
		got := finder.Counter(now)
		if sum := got.Fraction + got.Total + got.PerSecond; math.IsNaN(sum) || math.IsInf(sum, 0) || len(finder.counters) > maxCounters {
			t.Errorf("got %+v", got)
		}
	})
}

func BenchmarkOutput(b *testing.B) {
	var text []byte
	for i := range 1000 {
		text = fmt.Appendf(text, "step %d: solving for p, initial residual = 0.0123, final residual = 4.5e-07, iterations %d\n", i, i%17)
	}
	f := New(nil, 0)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		f.Write(wire.Stdout, text, 0)
	}
}
