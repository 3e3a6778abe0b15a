package launch

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// StatusHung is the exit status of a run that was ended because it hung.
const StatusHung = 86

const (
	askEvery = time.Second
	// A hang is ended once it has been proved this many times running, which
	// gives the server time to take the stacks.
	proofsNeeded = 3
	// killAfter is how long a launcher has to end its ranks.
	killAfter = 10 * time.Second
	// maxFamily bounds the search for the processes under a script.
	maxFamily = 8192
)

// OnHang is what `run` does about a hang. It is a command-line flag.
type OnHang string

// The choices.
const (
	DoNothing OnHang = ""
	Report    OnHang = "report" // print each verdict on stderr
	Kill      OnHang = "kill"   // and end the command once a hang is proved
)

// Set reads the flag.
func (h *OnHang) Set(text string) error {
	if *h = OnHang(text); *h != Report && *h != Kill {
		return fmt.Errorf("%q is neither report nor kill", text)
	}
	return nil
}

func (h *OnHang) String() string { return string(*h) }

// Type names the flag's value in help.
func (h *OnHang) Type() string { return "report|kill" }

// verdict is the part of a diagnosis that `run` needs. It reads no more, so that a
// job that outlasts an upgrade of the server still can.
type verdict struct {
	Health   api.Health `json:"health"`
	Proved   bool       `json:"proved"`
	Kind     string     `json:"kind"`
	Culprits string     `json:"culprits"`
	Summary  string     `json:"summary"`
	NextStep string     `json:"next_step"`
	URL      string     `json:"url"`
}

func (v verdict) severity() int {
	if v.Proved {
		return math.MaxInt
	}
	return slices.Index(api.AllHealths(), v.Health)
}

// key is what must change for a verdict to be printed again.
func (v verdict) key() string { return fmt.Sprint(v.Health, v.Proved, v.Kind, v.Culprits) }

// actOnHangs follows the job's verdict until the command ends, and reports
// whether it ended the command.
func (w *watch) actOnHangs(ctx context.Context, jobID int64, child *child) bool {
	if w.options.OnHang == DoNothing {
		return false
	}
	var printed verdict
	for proofs := 0; proofs < proofsNeeded; {
		select {
		case <-time.After(askEvery):
		case <-child.done:
			return false
		}
		v, err := w.worstVerdict(ctx, jobID)
		if err == nil {
			printed = w.print(v, printed)
		}
		proofs++
		if err != nil || !v.Proved || v.Health != api.Hung || w.options.OnHang != Kill {
			proofs = 0
		}
	}
	fmt.Fprintf(w.options.Stderr, "rankwatch: ending the job, with status %d\n", StatusHung)
	child.end()
	return true
}

// print says what is new in a verdict, and returns the one that stands printed.
func (w *watch) print(v, printed verdict) verdict {
	switch {
	case v.Health.Alarming() && v.key() != printed.key():
		fmt.Fprintf(w.options.Stderr, "rankwatch: %s: %s\n", v.Health, terminal.Line(v.Summary))
		for _, line := range []string{v.NextStep, v.URL} {
			if line != "" {
				fmt.Fprintf(w.options.Stderr, "rankwatch: %s\n", terminal.Line(line))
			}
		}
	case v.Health == api.OK && printed.Health.Alarming():
		fmt.Fprintln(w.options.Stderr, "rankwatch: the job is moving again")
	default:
		return printed
	}
	return v
}

// worstVerdict returns the worst verdict on the launches under this run. A scheduler's
// job may have others at the same time, which are not this run's to act on.
func (w *watch) worstVerdict(ctx context.Context, jobID int64) (verdict, error) {
	job := fmt.Sprint(api.Root, "/jobs/", jobID)
	launches, err := w.liveLaunches(ctx, job)
	if err != nil {
		return verdict{}, err
	}
	var worst verdict
	for _, launch := range launches {
		v := verdict{Health: launch.Health}
		if v.Health.Alarming() {
			if err := w.get(ctx, fmt.Sprint(job, "/diagnosis?launch=", launch.ID), &v); err != nil {
				return verdict{}, err
			}
		}
		// What is published lags, and a job is ended only on what holds now.
		if v.Proved && w.options.OnHang == Kill {
			var fresh verdict
			if err := w.get(ctx, fmt.Sprint(job, "/diagnosis?fresh=true&launch=", launch.ID), &fresh); err != nil {
				return verdict{}, err
			}
			v.Proved = fresh.Proved
		}
		if v.severity() > worst.severity() {
			worst = v
		}
	}
	return worst, nil
}

// listedLaunch is the part of a launch that `run` needs.
type listedLaunch struct {
	ID      int64      `json:"id"`
	Key     string     `json:"key"`
	Health  api.Health `json:"health"`
	EndedAt *time.Time `json:"ended_at"`
}

// liveLaunches returns those under this run. A script may have made thousands
// before them, so a page that has none is not asked for again.
func (w *watch) liveLaunches(ctx context.Context, job string) (live []listedLaunch, err error) {
	for cursor := w.launchCursor; ; {
		var page struct {
			Launches []listedLaunch `json:"launches"`
			Next     string         `json:"next"`
		}
		if err := w.get(ctx, job+"/launches?cursor="+url.QueryEscape(cursor), &page); err != nil {
			return nil, err
		}
		live = append(live, slices.DeleteFunc(page.Launches, func(l listedLaunch) bool {
			name, _, _ := wire.SplitRun(l.Key)
			return l.EndedAt != nil || !strings.HasSuffix(name, w.env.RunSuffix())
		})...)
		if cursor = page.Next; cursor == "" {
			return live, nil
		}
		if len(live) == 0 {
			w.launchCursor = cursor
		}
	}
}

func (w *watch) get(ctx context.Context, path string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	return w.link.Ask(ctx, uplink.Request{Method: http.MethodGet, Path: path}, answer)
}

// end asks the command, and the launchers that it started if it is a script, to
// end. It kills whatever is left of them after a while.
func (c *child) end() {
	top := c.cmd.Process.Pid
	var family []*proc.Process
	asked := map[int]bool{} // launchers, and all below them
	for _, pid := range append([]int{top}, proc.Descendants(top, maxFamily)...) {
		process, err := proc.Open(pid)
		if err != nil {
			continue
		}
		defer process.Close()
		family = append(family, process)
		sample, _ := process.Sample() // a process that has gone needs no signal
		if !asked[sample.PPID] {
			process.Signal(syscall.SIGTERM)
		}
		asked[pid] = asked[sample.PPID] || identity.IsLauncher(sample.Name)
	}
	deadline := time.Now().Add(killAfter)
	for _, process := range family {
		for process.Alive() && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
		}
		process.Signal(syscall.SIGKILL)
	}
}
