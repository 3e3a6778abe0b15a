package probe

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// RingSize is how far a collector may fall behind on a stream without loss.
const RingSize = layout.RingSize

// Ring is the state of one of a rank's streams.
type Ring struct {
	// Captured is false if the stream is not recorded. Where stdout and stderr
	// are one file, all is recorded as stdout.
	Captured bool
	// Written counts the stream's bytes so far.
	Written int64
	// Committed is what was last given to Commit, by any collector.
	Committed int64
	// Closed says that Written is final. It is never set if the forwarder and its
	// relay are killed together.
	Closed bool
	// Route says how the stream is recorded, or why it is not.
	Route Route
	// Binary says that the probe, or a collector, has found the stream not to be text.
	Binary bool
}

// Route is where a rank's stream leads, as far as that matters to recording it.
type Route uint32

// The routes. Nothing more of a stream is recorded once its file is shared.
const (
	Relayed    Route = layout.RouteRelayed
	File       Route = layout.RouteFile
	SharedFile Route = layout.RouteSharedFile
	UnreadFile Route = layout.RouteUnreadFile
	Device     Route = layout.RouteDevice
	Terminal   Route = layout.RouteTerminal
	Tapped     Route = layout.RouteTapped
)

// Rings returns the state of stdout and stderr.
func (p *Page) Rings() (stdout, stderr Ring, err error) {
	var annex layout.Annex
	rings, err := p.rings()
	if err := cmp.Or(err, read(p.file, layout.AnnexOffset, unsafe.Slice(&annex, 1))); err != nil {
		return Ring{}, Ring{}, fmt.Errorf("read rings of %s: %w", p.path, err)
	}
	return ringOf(rings[0], &annex, 0), ringOf(rings[1], &annex, 1), nil
}

// ReadOutput copies the stream's bytes from offset on into buffer. They start at
// start, which is past offset if the bytes between were lost.
func (p *Page) ReadOutput(stream wire.Stream, offset int64, buffer []byte) (data []byte, start int64, err error) {
	data, start, err = p.readRing(ringIndex(stream), max(offset, 0), buffer)
	if err != nil {
		return nil, offset, fmt.Errorf("read %s of %s: %w", stream, p.path, err)
	}
	return data, start, nil
}

// Commit records that the stream's bytes before offset are safe elsewhere. The
// forwarder then frees their memory, and the next collector starts there.
func (p *Page) Commit(stream wire.Stream, offset int64) error {
	at := ringsOffset + ringIndex(stream)*int64(unsafe.Sizeof(layout.Ring{})) + int64(unsafe.Offsetof(layout.Ring{}.Committed))
	return p.write(at, binary.LittleEndian.AppendUint64(nil, uint64(offset))...)
}

// MarkBinary sets Binary, for the next collector too.
func (p *Page) MarkBinary(stream wire.Stream) error {
	return p.write(layout.AnnexOffset+int64(unsafe.Offsetof(layout.Annex{}.Binary))+ringIndex(stream), 1)
}

const ringsOffset = int64(unsafe.Offsetof(layout.Header{}.Rings))

func (p *Page) readRing(index, offset int64, buffer []byte) ([]byte, int64, error) {
	rings, err := p.rings()
	if err != nil {
		return nil, 0, err
	}
	start := max(offset, int64(rings[index].Floor))
	size := min(int64(rings[index].Head)-start, int64(len(buffer)), RingSize)
	if size <= 0 {
		return nil, start, nil
	}
	base := layout.RingOffset + index*RingSize
	unwrapped := min(size, RingSize-start%RingSize)
	if err := read(p.file, base+start%RingSize, buffer[:unwrapped]); err != nil {
		return nil, 0, err
	}
	if err := read(p.file, base, buffer[unwrapped:size]); err != nil {
		return nil, 0, err
	}
	// What the floor has passed meanwhile may have been overwritten.
	if rings, err = p.rings(); err != nil {
		return nil, 0, err
	}
	spoiled := min(max(int64(rings[index].Floor)-start, 0), size)
	return buffer[spoiled:size], start + spoiled, nil
}

func (p *Page) rings() (rings [2]layout.Ring, err error) {
	if err := read(p.file, ringsOffset, rings[:]); err != nil {
		return rings, err
	}
	for _, ring := range rings {
		if ring.Head|ring.Floor|ring.Committed >= 1<<62 || ring.State > layout.RingClosed {
			return rings, ErrCorrupt
		}
	}
	return rings, nil
}

func ringOf(ring layout.Ring, annex *layout.Annex, index int) Ring {
	return Ring{
		Route:     Route(annex.Routes[index]),
		Binary:    annex.Binary[index] != 0,
		Captured:  ring.State != layout.RingOff,
		Written:   int64(ring.Head),
		Committed: int64(min(ring.Committed, ring.Head)),
		Closed:    ring.State == layout.RingClosed,
	}
}

func ringIndex(stream wire.Stream) int64 {
	if stream == wire.Stderr {
		return 1
	}
	return 0
}
