package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// ContentType is the media type of an encoded Batch.
const ContentType = "application/vnd.rankwatch.batch"

// The fixed head of a batch: magic, version, clock, and a checksum of all that
// follows it. The checksum leaves the clock out, so that Restamp is cheap.
const (
	magic      = "RWB"
	version    = 1
	clockAt    = 4
	checksumAt = 12
	headBytes  = 16
)

// The sections that follow the head. A reader passes over any that it does not know.
const (
	sectionSender  = 1
	sectionRosters = 2
	sectionFrame   = 3
	sectionOutput  = 4
)

const frameFinal = 1 // a bit of a frame's flags

// EncodeBatch writes a batch as docs/contributing/formats.md specifies. Durations within
// ranks are rounded down to Resolution. Only each launch's last frame in the
// batch keeps its Detail, as a server has no use for the others'.
func EncodeBatch(b *Batch) ([]byte, error) {
	out, err := encodeSections(b)
	if err == nil && len(out) > MaxBatchBytes {
		err = tooLarge("bytes", len(out), MaxBatchBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("encode a batch: %w", err)
	}
	copy(out, magic)
	out[len(magic)] = version
	Restamp(out, b.Now)
	binary.LittleEndian.PutUint32(out[checksumAt:], crc32.ChecksumIEEE(out[headBytes:]))
	return out, nil
}

// Restamp sets Now in an encoded batch. Call it before each attempt to send
// one that was kept, or its content is dated too late.
func Restamp(encoded []byte, now time.Duration) {
	if len(encoded) >= headBytes {
		binary.LittleEndian.PutUint64(encoded[clockAt:], uint64(now))
	}
}

func encodeSections(b *Batch) ([]byte, error) {
	if err := errors.Join(checkName("the node's name", b.Node), checkChunks(b.Output)); err != nil {
		return nil, err
	}
	var spent budget
	out := make([]byte, headBytes, 2048)
	out = appendSection(out, sectionSender, binary.AppendUvarint(appendBytes(nil, b.Node), b.Incarnation))
	if len(b.Rosters) > 0 {
		block, err := packRosters(b.Rosters, &spent)
		if err != nil {
			return nil, err
		}
		out = appendSection(out, sectionRosters, block)
	}
	out, err := appendFrames(out, b.Frames, &spent)
	if err != nil {
		return nil, err
	}
	if len(b.Output) > 0 {
		out = appendSection(out, sectionOutput, packOutput(b.Output, &spent))
	}
	return out, errors.Join(spent.spendBytes(0), spent.spendRows(0))
}

func appendSection(out []byte, tag uint64, content []byte) []byte {
	return appendBytes(binary.AppendUvarint(out, tag), content)
}

func packRosters(rosters []Roster, spent *budget) ([]byte, error) {
	if len(rosters) > MaxRosters {
		return nil, tooLarge("rosters", len(rosters), MaxRosters)
	}
	cleaned := make([]Roster, len(rosters))
	for i, r := range rosters {
		r.Command, r.Library = cleanText(r.Command), cleanText(r.Library)
		r.Note, r.OutputNote, r.ProgramName = cleanText(r.Note), cleanText(r.OutputNote), cleanText(r.ProgramName)
		r.Settings = make(map[string]string, len(r.Settings))
		for name, value := range rosters[i].Settings {
			r.Settings[cleanText(name)] = cleanText(value)
		}
		if err := r.check(); err != nil {
			return nil, fmt.Errorf("roster %d: %w", i+1, err)
		}
		cleaned[i] = r
	}
	content, err := json.Marshal(cleaned)
	if len(content) > MaxRosterBytes {
		return nil, tooLarge("bytes of rosters", len(content), MaxRosterBytes)
	}
	spent.bytes += len(content)
	return compress(content), err
}

func appendFrames(out []byte, frames []Frame, spent *budget) ([]byte, error) {
	if len(frames) > MaxFrames {
		return nil, tooLarge("frames", len(frames), MaxFrames)
	}
	lastSeq := map[string]uint64{}
	for i := range frames {
		lastSeq[frames[i].Launch] = max(lastSeq[frames[i].Launch], frames[i].Seq)
	}
	for i := range frames {
		f := &frames[i]
		if err := errors.Join(f.checkHeader(), checkRanks(f.Ranks)); err != nil {
			return nil, fmt.Errorf("frame %d: %w", i+1, err)
		}
		var details []byte
		if f.Seq == lastSeq[f.Launch] {
			var err error
			if details, err = packDetails(f.Ranks, MaxRows/2/len(lastSeq), spent); err != nil {
				return nil, fmt.Errorf("frame %d: %w", i+1, err)
			}
		}
		section := appendBytes(nil, f.Launch)
		section = binary.AppendUvarint(section, f.Seq)
		section = binary.AppendVarint(section, int64(f.At))
		section = binary.AppendVarint(section, int64(f.Interval))
		section = binary.AppendUvarint(section, uint64(bit(f.Final)*frameFinal))
		section = appendBytes(section, packBeats(f.Ranks, spent))
		out = appendSection(out, sectionFrame, appendBytes(section, details))
	}
	return out, nil
}

// encoder gathers the dictionaries of one block while its tables are written.
type encoder struct {
	texts  dictionary[string]
	places dictionary[place]
	spent  *budget

	recentCounts []int64 // of the communicators not yet written
}

// block puts the dictionaries before the tables, and compresses the whole.
func (e *encoder) block(tables []byte) []byte {
	places := appendTable(nil, e, placeColumns, e.places.values, 1)
	content := binary.AppendUvarint(make([]byte, 0, 512+len(tables)), uint64(len(e.texts.values)))
	for _, s := range e.texts.values {
		content = appendBytes(content, cleanText(s))
	}
	content = append(append(content, places...), tables...)
	e.spent.rows += len(e.texts.values)
	e.spent.bytes += len(content)
	return compress(content)
}

func packBeats(ranks []Rank, spent *budget) []byte {
	e := &encoder{spent: spent}
	return e.block(appendTable(make([]byte, 0, 16*len(ranks)), e, rankColumns, ranks, 1))
}

func packOutput(chunks []Chunk, spent *budget) []byte {
	rows, total := make([]chunkRow, len(chunks)), 0
	for i, c := range chunks {
		rows[i] = chunkRow{c, len(c.Data)}
		total += len(c.Data)
	}
	e := &encoder{spent: spent}
	tables := appendTable(make([]byte, 0, total+16*len(rows)+64), e, chunkColumns, rows, 1)
	for _, c := range chunks {
		tables = append(tables, c.Data...)
	}
	return e.block(tables)
}
