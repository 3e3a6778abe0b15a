package probe_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const patience = 90 * time.Second

// job is a command under the probe, with no collector but the test.
type job struct {
	*exec.Cmd
	t              *testing.T
	library        string
	folder         string
	stdout, stderr lockedBuffer
	pages          map[string]*probe.Page
}

func newJob(t *testing.T, command ...string) *job {
	t.Helper()
	dir := t.TempDir()
	library, err := probe.Install(dir)
	must(t, err)
	j := &job{
		Cmd: exec.Command(command[0], command[1:]...), t: t,
		library: library, folder: filepath.Join(dir, "job"), pages: map[string]*probe.Page{},
	}
	j.Dir = dir
	j.Stdout, j.Stderr = &j.stdout, &j.stderr
	j.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "UCX_TLS=self,sm",
		"LD_PRELOAD=" + probe.Preload(library), probe.EnvDir + "=" + j.folder,
	}
	j.WaitDelay = patience
	t.Cleanup(j.end)
	return j
}

// newRank is a shell script, started as a launcher starts a rank.
func newRank(t *testing.T, script string) *job {
	t.Helper()
	return newJob(t, "bash", "-c", script).with("PMI_RANK=0")
}

func (j *job) with(variables ...string) *job {
	j.Env = append(j.Env, variables...)
	return j
}

func (j *job) start() *job {
	j.t.Helper()
	must(j.t, j.Start())
	return j
}

// wait returns the exit status, or minus the signal.
func (j *job) wait() int {
	j.t.Helper()
	timer := time.AfterFunc(patience, func() { _ = j.Process.Kill() })
	defer timer.Stop()
	var exit *exec.ExitError
	if err := j.Wait(); err != nil && !errors.As(err, &exit) {
		j.t.Fatal(err)
	}
	if status := j.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return -int(status.Signal())
	}
	return j.ProcessState.ExitCode()
}

// end kills the ranks, after which a launcher leaves and tidies up by itself.
func (j *job) end() {
	if j.Process != nil && j.ProcessState == nil {
		for _, page := range j.open() {
			if info, err := page.Info(); err == nil && !info.State.Gone() {
				_ = syscall.Kill(info.PID, syscall.SIGKILL)
			}
		}
		if len(j.pages) == 0 || j.t.Failed() {
			_ = j.Process.Signal(syscall.SIGTERM)
		}
		j.wait()
	}
	for _, page := range j.open() {
		j.until("the forwarder has left", page.Finished)
		_ = page.Close()
	}
	if j.t.Failed() {
		j.t.Logf("stdout: %.2000s\nstderr: %.2000s", j.stdout.String(), j.stderr.String())
	}
}

func (j *job) open() []*probe.Page {
	paths := probe.List(j.folder)
	var pages []*probe.Page
	for _, path := range paths {
		if j.pages[path] == nil {
			page, err := probe.Open(path)
			if err != nil {
				continue
			}
			j.pages[path] = page
		}
		pages = append(pages, j.pages[path])
	}
	return pages
}

func (j *job) until(what string, done func() bool) {
	j.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			j.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// page returns the job's only page.
func (j *job) page() *probe.Page {
	j.t.Helper()
	j.until("there is a page", func() bool { return len(j.open()) > 0 })
	same(j.t, "pages", len(j.open()), 1)
	return j.open()[0]
}

// finishedPage returns the only page once nothing writes to it.
func (j *job) finishedPage() *probe.Page {
	j.t.Helper()
	j.until("the page is finished", j.page().Finished)
	return j.page()
}

// await returns a snapshot of each of size ranks, once all are ready.
func (j *job) await(size int, ready func(probe.Snapshot) bool) []probe.Snapshot {
	j.t.Helper()
	var ranks []probe.Snapshot
	j.until("the ranks are ready", func() bool {
		ranks = nil
		for _, page := range j.open() {
			// A first look says that the rank has arrived, so that the second is whole.
			if first := snapshot(j.t, page); first.Rank >= 0 && ready(first) {
				if second := snapshot(j.t, page); ready(second) {
					ranks = append(ranks, second)
				}
			} else if first.State.Gone() {
				j.t.Fatalf("a rank ended early: %+v", first)
			}
		}
		return len(ranks) == size
	})
	slices.SortFunc(ranks, func(a, b probe.Snapshot) int { return a.Rank - b.Rank })
	return ranks
}

func snapshot(t *testing.T, page *probe.Page) probe.Snapshot {
	t.Helper()
	snapshot, err := page.Snapshot(true)
	must(t, err)
	return snapshot
}

// recorded returns what is left in a ring, and where that starts.
func recorded(t *testing.T, page *probe.Page, stream wire.Stream) (string, int64) {
	t.Helper()
	data, start, err := page.ReadOutput(stream, 0, make([]byte, probe.RingSize))
	must(t, err)
	return string(data), start
}

// compile builds a source in testdata and returns the path of the result.
func compile(t *testing.T, compiler []string, source string, flags ...string) string {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("testdata", source))
	must(t, err)
	program := filepath.Join(t.TempDir(), "app")
	cmd := exec.Command(compiler[0], slices.Concat([]string{"-g", "-pthread", source, "-o", program}, flags, compiler[1:])...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("compile %s: %v\n%s", source, err, out)
	}
	return program
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
