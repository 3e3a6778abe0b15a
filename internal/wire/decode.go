package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
	"unsafe"
)

// PackedBatch is a Batch whose frames are still in the form that is stored.
type PackedBatch struct {
	Batch  // with no Frames
	Packed []PackedFrame
	// OutputBytes is the memory that Output holds on to.
	OutputBytes int
}

// PackedFrame is a Frame with its ranks still packed. UnpackRanks opens them.
type PackedFrame struct {
	Frame     // with no Ranks
	RankCount int
	Beats     []byte
	Details   []byte // empty if no rank has one
}

// DecodeBatch reads what EncodeBatch wrote. The result may share data's storage.
func DecodeBatch(data []byte) (*Batch, error) {
	packed, err := new(Checker).Check(data)
	if err != nil {
		return nil, err
	}
	for _, p := range packed.Packed {
		if p.Ranks, _, err = UnpackRanks(p.Beats, p.Details); err != nil {
			return nil, err
		}
		packed.Frames = append(packed.Frames, p.Frame)
	}
	return &packed.Batch, nil
}

// Checker reads batches for a server, which must know that each frame is sound
// but stores it packed. It unpacks them all into the same storage, so it serves
// one goroutine at a time. The zero value is ready.
type Checker struct{ decoder decoder }

// Check reads a whole batch, or says what is wrong with it. The result may
// share data's storage.
func (c *Checker) Check(data []byte) (*PackedBatch, error) {
	if err := checkHead(data); err != nil {
		return nil, err
	}
	defer c.reset()
	b := &PackedBatch{Batch: Batch{Now: time.Duration(binary.LittleEndian.Uint64(data[clockAt:]))}}
	for r := (reader{data: data[headBytes:]}); len(r.data) > 0; {
		tag, content := r.uvarint(), r.bytes()
		if r.err != nil {
			return nil, fmt.Errorf("section %d: %w", tag, r.err)
		}
		if err := c.decoder.readSection(b, tag, content); err != nil {
			return nil, err
		}
	}
	if err := checkName("the node's name", b.Node); err != nil {
		return nil, err
	}
	return b, nil
}

// reset lets go of the storage that an unusually large batch has needed.
func (c *Checker) reset() {
	if spent := c.decoder.spent; spent.rows > MaxRows/16 || spent.bytes > MaxUnpackedBytes/16 {
		c.decoder = decoder{}
	}
	c.decoder.spent = budget{}
}

func checkHead(data []byte) error {
	switch {
	case len(data) > MaxBatchBytes:
		return tooLarge("bytes", len(data), MaxBatchBytes)
	case len(data) < headBytes || string(data[:len(magic)]) != magic:
		return fmt.Errorf("it does not start with the %d-byte head of a batch, which begins %q", headBytes, magic)
	case data[len(magic)] != version:
		return fmt.Errorf("it is in version %d of the format, and this rankwatch reads version %d: upgrade the server first", data[len(magic)], version)
	case binary.LittleEndian.Uint32(data[checksumAt:]) != crc32.ChecksumIEEE(data[headBytes:]):
		return errors.New("its checksum is wrong: it was cut short or damaged")
	}
	return nil
}

func (d *decoder) readSection(b *PackedBatch, tag uint64, content []byte) error {
	switch tag {
	case sectionSender:
		r := reader{data: content}
		b.Node, b.Incarnation = string(r.bytes()), r.uvarint()
		return within("sender", r.err)
	case sectionRosters:
		return within("rosters", d.readRosters(b, content))
	case sectionFrame:
		if err := d.readFrame(b, content); err != nil {
			return fmt.Errorf("frame %d: %w", len(b.Packed)+1, err)
		}
	case sectionOutput:
		return within("output", d.readOutput(b, content))
	}
	return nil
}

func within(part string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", part, err)
}

var errRepeated = errors.New("the section comes twice")

func (d *decoder) readRosters(b *PackedBatch, block []byte) error {
	r := decompress(block, &d.spent)
	switch {
	case r.err != nil:
		return r.err
	case b.Rosters != nil:
		return errRepeated
	case len(r.data) > MaxRosterBytes:
		return tooLarge("bytes of rosters", len(r.data), MaxRosterBytes)
	}
	if err := json.Unmarshal(r.data, &b.Rosters); err != nil {
		return err
	}
	if len(b.Rosters) > MaxRosters {
		return tooLarge("rosters", len(b.Rosters), MaxRosters)
	}
	for i := range b.Rosters {
		if err := b.Rosters[i].check(); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) readFrame(b *PackedBatch, content []byte) error {
	if len(b.Packed) == MaxFrames {
		return tooLarge("frames", MaxFrames+1, MaxFrames)
	}
	r := reader{data: content}
	var f PackedFrame
	f.Launch, f.Seq = string(r.bytes()), r.uvarint()
	f.At, f.Interval = time.Duration(r.varint()), time.Duration(r.varint())
	f.Final = r.uvarint()&frameFinal != 0
	f.Beats, f.Details = r.bytes(), r.bytes()
	if r.fail(f.checkHeader()); r.err != nil {
		return r.err
	}
	if err := d.unpack(f.Beats, f.Details); err != nil {
		return err
	}
	f.RankCount = len(d.ranks)
	b.Packed = append(b.Packed, f)
	return nil
}

func (d *decoder) readOutput(b *PackedBatch, block []byte) error {
	if b.Output != nil {
		return errRepeated
	}
	before := d.spent.bytes
	d.open(block)
	rows := readTable(d, "chunks of output", MaxChunks, chunkColumns, nil)
	b.Output = make([]Chunk, len(rows))
	b.OutputBytes = d.spent.bytes - before + len(rows)*int(unsafe.Sizeof(Chunk{}))
	for i, row := range rows {
		if row.size != 0 {
			row.Data = d.take(uint64(row.size))
		}
		b.Output[i] = row.Chunk
	}
	if d.err != nil {
		return d.err
	}
	return checkChunks(b.Output)
}
