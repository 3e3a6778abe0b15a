package probe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/procfs"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// pieces is a page's file made of the start of each table, and zeros between.
type pieces map[int64][]byte

func (p pieces) ReadAt(buffer []byte, offset int64) (int, error) {
	clear(buffer)
	for start, data := range p {
		if start >= offset && start-offset < int64(len(buffer)) {
			copy(buffer[start-offset:], data)
		} else if start < offset && offset-start < int64(len(data)) {
			copy(buffer, data[offset-start:])
		}
	}
	return len(buffer), nil
}

func (pieces) WriteAt(data []byte, _ int64) (int, error) { return len(data), nil }
func (pieces) Close() error                              { return nil }

func encode(t testing.TB, value any) []byte {
	t.Helper()
	data, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func FuzzPage(f *testing.F) {
	header := layout.Header{
		Magic: layout.Magic, Phase: uint32(wire.Active), Size: 2, TextSizes: [3]uint32{4, 1, 0},
		Rings:       [2]layout.Ring{{Head: RingSize + 9, Floor: 9, State: layout.RingOpen}},
		ThreadsUsed: 1, CommsUsed: 1, RequestsUsed: 1, TrafficUsed: 1,
	}
	op := layout.Op{Comm: 1, Peer: 1, Bytes: 8}
	for call := uint16(0); call < 260; call += 7 {
		f.Add(encode(f, header)[:240],
			encode(f, layout.Thread{Call: call, Comm: 1, Ops: [2]layout.Op{op, op}}),
			encode(f, layout.Comm{ID: 1, Size: 2, Position: 20, Origin: call}),
			encode(f, layout.Request{Op: op, Call: call, State: layout.RequestActive, Waiter: new(layout.Thread).Stamp()}),
			encode(f, layout.Traffic{Comm: 1, Sent: 1}), int64(RingSize-5))
	}
	f.Fuzz(func(t *testing.T, header, threads, comms, requests, traffic []byte, offset int64) {
		at := new(layout.Annex).Tables()
		page, err := newPage("fuzz", pieces{
			0: header, layout.ThreadsOffset: threads, int64(at.Comms): comms,
			int64(at.Requests): requests, int64(at.Traffic): traffic,
		})
		if err != nil {
			return
		}
		if data, start, err := page.ReadOutput(wire.Stdout, offset, make([]byte, 64)); err == nil && (start < offset || len(data) > 64) {
			t.Errorf("asked for 64 bytes from %d, got %d from %d", offset, len(data), start)
		}
		snapshot, _ := page.Snapshot(true)
		if snapshot.Rank >= max(snapshot.Size, 1) || !utf8.ValidString(snapshot.Library) {
			t.Errorf("impossible: %+v", snapshot.Info)
		}
		for _, comm := range snapshot.Detail.Comms {
			if comm.Rank >= comm.Size || uint64(len(comm.Recent)) > comm.Position || !utf8.ValidString(comm.Name) {
				t.Errorf("impossible: %+v", comm)
			}
		}
	})
}

func TestDamagedPages(t *testing.T) {
	self, err := procfs.Self()
	if err != nil {
		t.Fatal(err)
	}
	stat, err := self.Stat()
	if err != nil {
		t.Fatal(err)
	}
	whole := encode(t, layout.Header{Magic: layout.Magic, CommsUsed: 1})
	for name, c := range map[string]struct {
		start uint64 // of its maker, which is this process if it is the true one
		data  []byte
		want  error
	}{
		"being made":       {stat.Starttime, nil, ErrNotReady},
		"left half-made":   {stat.Starttime + 1, make([]byte, 4096), ErrCorrupt},
		"noise":            {0, bytes.Repeat([]byte{0xa5}, 1<<20), ErrCorrupt},
		"cut short":        {0, whole, ErrCorrupt},
		"too many threads": {0, append(encode(t, layout.Header{Magic: layout.Magic, ThreadsUsed: 1 << 31}), make([]byte, 1<<20)...), ErrCorrupt},
	} {
		path := filepath.Join(t.TempDir(), fmt.Sprintf("%d-%d.page", self.PID, c.start))
		if err := os.WriteFile(path, c.data, 0o600); err != nil {
			t.Fatal(err)
		}
		page, err := Open(path)
		if err == nil {
			_, err = page.Snapshot(true)
			_ = page.Close()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestPageCutShortWhileItIsOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1-1.page")
	whole := append(encode(t, layout.Header{Magic: layout.Magic, ThreadsUsed: 1, CommsUsed: 1}), make([]byte, 1<<20)...)
	for _, size := range []int64{8192, 0} {
		if err := os.WriteFile(path, whole, 0o600); err != nil {
			t.Fatal(err)
		}
		page, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		_, before := page.Snapshot(true)
		cutting := os.Truncate(path, size)
		if _, after := page.Snapshot(true); before != nil || cutting != nil || !errors.Is(after, ErrCorrupt) {
			t.Errorf("whole: %v; cutting it to %d bytes: %v; then: %v", before, size, cutting, after)
		}
		_ = page.Close()
	}
}
