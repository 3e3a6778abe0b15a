package spool

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// receiver stands in for the server, so that a test can choose its answers.
type receiver struct {
	refuse atomic.Int32 // a status for every batch, if not zero
	hellos atomic.Int32

	mu     sync.Mutex
	output []byte
	frames []uint64
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path == wire.PathHello {
		fmt.Fprintf(w, `{"job_id": 1, "token": "job-%d"}`, r.hellos.Add(1))
		return
	}
	body, _ := io.ReadAll(request.Body)
	batch, err := wire.DecodeBatch(body)
	switch status := int(r.refuse.Load()); {
	case request.Header.Get("Authorization") != fmt.Sprint("Bearer job-", r.hellos.Load()):
		w.WriteHeader(http.StatusUnauthorized)
	case status != 0:
		w.WriteHeader(status)
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	default:
		r.keep(batch)
		fmt.Fprint(w, `{"interval_ns": 5000000000}`)
	}
}

func (r *receiver) keep(batch *wire.Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, chunk := range batch.Output {
		r.output = append(r.output, chunk.Data...)
	}
	for _, frame := range batch.Frames {
		r.frames = append(r.frames, frame.Seq)
	}
}

func testConfig(t *testing.T) Config {
	return Config{Node: "n1", Dir: filepath.Join(t.TempDir(), "job"+Suffix), MemoryBytes: 1 << 20, DiskBytes: 1 << 20, SpillAfter: 10 * time.Millisecond}
}

func deliver(t *testing.T, s *Spool, to *receiver) {
	t.Helper()
	server := httptest.NewServer(to)
	link := uplink.New(endpoint.Endpoint{URL: server.URL, Token: "user", HTTP: server.Client()}, wire.Hello{})
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	done.Go(func() { s.Deliver(ctx, link) })
	t.Cleanup(func() {
		cancel()
		done.Wait()
		server.Close()
	})
}

func await(t *testing.T, s *Spool, wanted func(Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !wanted(s.Status()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the status stays %+v", s.Status())
		}
	}
}

// kill does to a spool's folder what the end of its process would.
func kill(t *testing.T, s *Spool) (dir string) {
	t.Helper()
	if err := s.folders[0].Close(); err != nil {
		t.Fatal(err)
	}
	return s.folders[0].Name()
}

func delivered(status Status) bool { return status.Waiting == 0 }

func output(data string) wire.Batch {
	return wire.Batch{Output: []wire.Chunk{{Launch: "l", Stream: wire.Stdout, Data: []byte(data)}}}
}

func TestABacklogArrivesInOrderAfterAnOutage(t *testing.T) {
	s, server := Open(testConfig(t)), &receiver{}
	server.refuse.Store(http.StatusServiceUnavailable)
	deliver(t, s, server)
	var safe atomic.Int32
	for i, word := range []string{"one ", "two ", "three"} {
		s.Add(output(word), func() { safe.Add(1) })
		await(t, s, func(status Status) bool { return status.Failing && int(safe.Load()) == i+1 })
	}
	server.refuse.Store(0)
	await(t, s, delivered)
	if status := s.Status(); string(server.output) != "one two three" || status.Interval != 5*time.Second || server.hellos.Load() != 1 {
		t.Errorf("got %q after %d hellos, and %+v", server.output, server.hellos.Load(), status)
	}
}

func TestTheNextCollectorSendsWhatWasSaved(t *testing.T) {
	config := testConfig(t)
	first := Open(config)
	for _, word := range []string{"one ", "two "} {
		first.Add(output(word), nil)
		first.Save()
	}
	if waiting := Open(config).Status().Waiting; waiting != 0 {
		t.Errorf("%d batches were taken from a collector that lives", waiting)
	}
	dir := kill(t, first)
	if err := os.WriteFile(filepath.Join(dir, "0"+fileSuffix), []byte("torn"), 0o600); err != nil {
		t.Fatal(err)
	}
	second, server := Open(config), &receiver{}
	second.Add(output("three"), nil)
	second.Detach()
	if _, err := os.Stat(dir); err == nil {
		t.Error("the folder is still there")
	}
	deliver(t, second, server)
	await(t, second, delivered)
	if string(server.output) != "one two three" || second.Status().Discarded != 1 {
		t.Errorf("got %q, and %+v", server.output, second.Status())
	}
}

func TestAFullSpoolKeepsItsOutputAndTheLatestFrame(t *testing.T) {
	s, server := Open(testConfig(t)), &receiver{}
	var sent []byte
	for !s.Status().Full {
		noise := make([]byte, 100<<10)
		rand.Read(noise)
		if sent = append(sent, noise...); len(sent) > 3<<20 {
			t.Fatal("the spool has no bound")
		}
		s.Add(output(string(noise)), nil)
		s.Save()
	}
	for seq := range uint64(1000) {
		s.Add(wire.Batch{Frames: []wire.Frame{{Launch: "l", Seq: seq + 1}}}, nil)
		s.Save()
	}
	deliver(t, s, server)
	await(t, s, delivered)
	if !bytes.Equal(server.output, sent) || fmt.Sprint(server.frames) != "[1000]" || s.Status().Full {
		t.Errorf("got %d of %d bytes, and frames %v", len(server.output), len(sent), server.frames)
	}
}

func TestAFolderThatOthersCanWriteIsNotUsed(t *testing.T) {
	config := testConfig(t)
	first := Open(config)
	first.Add(output("planted"), nil)
	first.Save()
	if err := os.Chmod(kill(t, first), 0o777); err != nil {
		t.Fatal(err)
	}
	if s := Open(config); s.Status().Waiting != 0 {
		t.Errorf("the status is %+v", s.Status())
	}
}

func TestARefusedBatchDoesNotBlockTheNext(t *testing.T) {
	s, server := Open(testConfig(t)), &receiver{}
	server.refuse.Store(http.StatusRequestEntityTooLarge)
	deliver(t, s, server)
	s.Add(output("refused"), nil)
	await(t, s, delivered)
	server.refuse.Store(0)
	server.hellos.Add(1) // the job's token is no longer good
	s.Add(output("next"), nil)
	await(t, s, delivered)
	if string(server.output) != "next" {
		t.Errorf("got %q", server.output)
	}
}
