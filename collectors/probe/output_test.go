package probe_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func rings(t *testing.T, page *probe.Page) (stdout, stderr probe.Ring) {
	t.Helper()
	stdout, stderr, err := page.Rings()
	must(t, err)
	return stdout, stderr
}

// feed returns the writing end of the job's stdin.
func (j *job) feed() io.WriteCloser {
	stdin, err := j.StdinPipe()
	must(j.t, err)
	return stdin
}

func TestOutputIsCopiedByteForByte(t *testing.T) {
	j := newRank(t, `printf 'a\0\377\033[31m<b>\n'; /bin/echo -n child >&2; exit 7`)
	same(t, "status", j.start().wait(), 7)
	page := j.finishedPage()
	stdout, _ := recorded(t, page, wire.Stdout)
	stderr, _ := recorded(t, page, wire.Stderr)
	want := [2]string{"a\x00\xff\x1b[31m<b>\n", "child"}
	same(t, "passed on", [2]string{j.stdout.String(), j.stderr.String()}, want)
	same(t, "recorded", [2]string{stdout, stderr}, want)
	ring, _ := rings(t, page)
	same(t, "ring", ring, probe.Ring{Captured: true, Written: 12, Closed: true, Route: probe.Relayed})
}

// TestBurst also reads the ring while it is being overwritten.
func TestBurstOf100MB(t *testing.T) {
	burst := make([]byte, 100_000_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(burst)
	j := newRank(t, "exec cat")
	passedOn := sha256.New()
	j.Stdin, j.Stdout = bytes.NewReader(burst), passedOn
	page := j.start().page()

	buffer := make([]byte, probe.RingSize)
	offset := int64(0)
	j.until("all is read or lost", func() bool {
		data, start, err := page.ReadOutput(wire.Stdout, offset, buffer)
		must(t, err)
		offset = start + int64(len(data))
		if !bytes.Equal(data, burst[start:offset]) {
			t.Fatalf("the bytes at %d are not those written", start)
		}
		return offset == int64(len(burst))
	})
	same(t, "status", j.wait(), 0)
	same(t, "hash", [32]byte(passedOn.Sum(nil)), sha256.Sum256(burst))
	_, start := recorded(t, page, wire.Stdout)
	same(t, "oldest byte held", start, int64(len(burst)-probe.RingSize))
}

func TestCommittedOutputFreesItsMemory(t *testing.T) {
	j := newRank(t, "seq 500000; read")
	stdin := j.feed()
	page := j.start().page()
	j.until("all is written", func() bool { return strings.HasSuffix(j.stdout.String(), "\n500000\n") })
	all := j.stdout.String()
	committed := int64(len(all) - 1000)
	must(t, page.Commit(wire.Stdout, committed))
	j.until("the page is small again", func() bool {
		var stat syscall.Stat_t
		return syscall.Stat(page.Path(), &stat) == nil && stat.Blocks*512 < 500<<10
	})
	data, start, err := page.ReadOutput(wire.Stdout, committed, make([]byte, 2000))
	must(t, err)
	same(t, "the rest", [2]any{string(data), start}, [2]any{all[committed:], committed})
	ring, _ := rings(t, page)
	same(t, "committed", ring.Committed, committed)
	must(t, stdin.Close())
	j.wait()
}

func TestStreamsToOneFileKeepTheirOrder(t *testing.T) {
	j := newRank(t, `for i in $(seq 500); do echo $i; echo $i >&2; done`)
	j.Stderr = j.Stdout
	j.start().wait()
	var want strings.Builder
	for i := 1; i <= 500; i++ {
		fmt.Fprintf(&want, "%d\n%d\n", i, i)
	}
	same(t, "output", j.stdout.String(), want.String())
}

func TestTerminalStaysATerminal(t *testing.T) {
	master, terminal, err := pty.Open()
	must(t, err)
	defer master.Close()
	must(t, pty.Setsize(master, &pty.Winsize{Rows: 33, Cols: 99}))
	j := newRank(t, `stty size <&1`)
	j.Stdout = terminal
	j.start()
	must(t, terminal.Close())
	shown, _ := io.ReadAll(master) // ends with EIO
	j.wait()
	kept, _ := recorded(t, j.finishedPage(), wire.Stdout)
	same(t, "shown and recorded", [2]string{string(shown), kept}, [2]string{"33 99\r\n", "33 99\n"})
}

// A scheduler kills what is left of a step as soon as its ranks have exited.
func TestRankOutlivesItsOutputBehindSlowReader(t *testing.T) {
	for name, command := range map[string][]string{
		"exit":  {"head", "-c", "120000", "/dev/zero"},
		"_exit": {"dash", "-c", "printf %120000s x"},
	} {
		t.Run(name, func(t *testing.T) {
			reader, writer, err := os.Pipe()
			must(t, err)
			defer reader.Close()
			j := newJob(t, command...).with("PMI_RANK=0")
			j.Stdout = writer
			page := j.start().page()
			must(t, writer.Close())
			j.until("the reader holds the forwarder up", func() bool {
				ring, _ := rings(t, page)
				return ring.Written > 32<<10
			})
			total := 0
			for buffer := make([]byte, 1000); ; {
				if info, _ := page.Info(); info.State.Gone() {
					_ = syscall.Kill(-info.ForwarderPID, syscall.SIGKILL) // with its relay
				}
				size, err := reader.Read(buffer)
				if total += size; err != nil {
					break
				}
			}
			same(t, "bytes and status", [2]int{total, j.wait()}, [2]int{120000, 0})
		})
	}
}

func TestClosedReaderBreaksTheRanksPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(t, err)
	j := newJob(t, "yes").with("PMI_RANK=0")
	j.Stdout = writer
	j.start()
	must(t, writer.Close())
	must(t, reader.Close())
	same(t, "status", j.wait(), -int(syscall.SIGPIPE))
}

func TestForwarderOutlivesSignalsAndAnAbort(t *testing.T) {
	j := newRank(t, "echo ready; read; echo last words; kill -KILL 0")
	j.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin := j.feed()
	page := j.start().page()
	j.until("it is ready", func() bool { return j.stdout.String() != "" })
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1} {
		must(t, syscall.Kill(snapshot(t, page).ForwarderPID, signal))
	}
	must(t, stdin.Close())
	same(t, "status", j.wait(), -int(syscall.SIGKILL))
	same(t, "output", j.stdout.String(), "ready\nlast words\n")

	// Before Linux 6.15 the status is lost if the parent waits for the rank first.
	if end := snapshot(t, j.finishedPage()); end.State != wire.ProcVanished {
		same(t, "end", [2]any{end.State, end.Exit}, [2]any{wire.ProcKilled, uint8(syscall.SIGKILL)})
	}
}

// The kills fall wherever a helper happens to be, in the middle of a flood.
func TestKilledHelpersLoseAndRepeatNothing(t *testing.T) {
	const rounds, each = 60, 1 << 20
	flood := make([]byte, rounds*each)
	random := rand.NewChaCha8([32]byte{1})
	_, _ = random.Read(flood)
	j := newRank(t, "cat; exit 3")
	passedOn := sha256.New()
	j.Stdout = passedOn
	stdin := j.feed()
	page := j.start().page()
	var victim int
	for part := range slices.Chunk(flood, each) {
		var info probe.Info
		j.until("the last one is replaced", func() bool {
			info, _ = page.Info()
			parent, _ := proc.ReadStat(info.RelayPID)
			return parent.PPID == info.ForwarderPID && info.ForwarderPID != 0 && victim != info.RelayPID && victim != info.ForwarderPID
		})
		victim = []int{info.ForwarderPID, info.RelayPID}[random.Uint64()%2]
		_, err := stdin.Write(part)
		must(t, errors.Join(err, syscall.Kill(victim, syscall.SIGKILL)))
	}
	must(t, stdin.Close())
	same(t, "status", j.wait(), 3)
	same(t, "hash", [32]byte(passedOn.Sum(nil)), sha256.Sum256(flood))
	kept, start := recorded(t, j.finishedPage(), wire.Stdout)
	same(t, "the record is the flood's end", kept != "" && kept == string(flood[start:]), true)
	same(t, "end", snapshot(t, page).Exit, 3)
}

func TestOutputOff(t *testing.T) {
	j := newRank(t, "echo ready; read; echo done").with(endpoint.OutputVariable + "=off")
	stdin := j.feed()
	page := j.start().page()
	j.until("it is ready", func() bool { return j.stdout.String() != "" })
	must(t, syscall.Kill(snapshot(t, page).ForwarderPID, syscall.SIGKILL))
	must(t, stdin.Close())
	same(t, "status and output", [2]any{j.wait(), j.stdout.String()}, [2]any{0, "ready\ndone\n"})
	ring, _ := rings(t, page)
	same(t, "ring", ring, probe.Ring{})
}

func TestFileSizeLimit(t *testing.T) {
	for blocks, pages := range map[int]int{8: 0, 2000: 1} {
		j := newJob(t, "dash", "-c", fmt.Sprintf("ulimit -f %d; PMI_RANK=0 head -c 1500000 /dev/zero", blocks))
		same(t, "status and bytes", [2]int{j.start().wait(), len(j.stdout.String())}, [2]int{0, 1500000})
		same(t, "pages", len(j.open()), pages)
		if pages > 0 {
			data, start := recorded(t, j.finishedPage(), wire.Stdout)
			same(t, "a gap to the end", [2]any{data, start}, [2]any{"", int64(1500000)})
		}
	}
}
