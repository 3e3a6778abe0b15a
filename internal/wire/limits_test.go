package wire

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// sealed makes a batch with a sound head and sender out of any sections.
func sealed(sections ...[]byte) []byte {
	out := append([]byte(magic+"\x01"), make([]byte, headBytes-4)...)
	out = appendSection(out, sectionSender, append(appendBytes(nil, "n1"), 1))
	out = append(out, slices.Concat(sections...)...)
	binary.LittleEndian.PutUint32(out[checksumAt:], crc32.ChecksumIEEE(out[headBytes:]))
	return out
}

func frameSection(beats, details []byte) []byte {
	head := append(appendBytes(nil, "k"), 1, 0, 0, 0)
	return appendSection(nil, sectionFrame, appendBytes(appendBytes(head, beats), details))
}

func uvarints(values ...uint64) (out []byte) {
	for _, v := range values {
		out = binary.AppendUvarint(out, v)
	}
	return out
}

// plainBlock has no texts and no places, and then these numbers.
func plainBlock(values ...uint64) []byte {
	return compress(append([]byte{0, 0}, uvarints(values...)...))
}

// risingRanks is the block of n ranks from 0, with no other column.
func risingRanks(n uint64) []byte { return plainBlock(n, 1, 1, columnLinear, 0, 2) }

func TestWhatIsRefusedAndWhy(t *testing.T) {
	lying := compress(make([]byte, 1<<20))
	lying = slices.Concat([]byte{methodZstd}, uvarints(1000), lying[4:])
	padded := frameSection(compress(make([]byte, 20<<20)), nil)
	rosters := func(text string) []byte { return appendSection(nil, sectionRosters, compress([]byte(text))) }
	// One rank with one more communicator than a list may hold.
	manyComms := plainBlock(0, MaxList+1, 1, 0, 0, 0, 0, 0, 1, 1, 2, columnLinear, 0, 0, columnLinear, 2*(MaxList+1), 0)

	for _, c := range []struct {
		cause    string
		tooLarge bool
		data     []byte
	}{
		{"8388609 bytes", true, make([]byte, MaxBatchBytes+1)},
		{"bytes after decompression", true, sealed(frameSection(uvarints(methodZstd, 1<<40), nil))},
		{"frame 2: heartbeats: too large", true, sealed(padded, padded)},
		{"declared as 1000 bytes", false, sealed(frameSection(lying, nil))},
		{"4097 ranks on a node", true, sealed(frameSection(risingRanks(MaxNodeRanks+1), nil))},
		{"rows of ranks", true, sealed(slices.Repeat(frameSection(risingRanks(MaxNodeRanks), nil), 200))},
		{"1025 frames", true, sealed(slices.Repeat(frameSection(risingRanks(1), nil), MaxFrames+1))},
		{"65537 communicators of one rank", true, sealed(frameSection(risingRanks(1), manyComms))},
		{"ranks must rise", false, sealed(frameSection(plainBlock(2, 1, 0), nil))},
		{"rank -1 is outside", false, sealed(frameSection(plainBlock(1, 1, 1, columnLinear, 1, 0), nil))},
		{"cut short", false, sealed(frameSection(plainBlock(9, 1, 1, columnDeltas, 0), nil))},
		{"without NUL", false, sealed(frameSection(compress([]byte{1, 1, 0, 0, 0}), nil))},
		{"3000000 ranks", false, sealed(rosters(`[{"launch": "k", "source": "probe", "size": 3000000}]`))},
		{"without NUL", false, sealed(rosters(`[{"launch": "k", "source": "probe", "command": "\u0000"}]`))},
		{"launch key is empty", false, sealed(rosters(`[{"source": "probe"}]`))},
	} {
		_, err := DecodeBatch(c.data)
		if err == nil || !strings.Contains(err.Error(), c.cause) || errors.Is(err, ErrTooLarge) != c.tooLarge {
			t.Errorf("got %v, want %q (too large: %t)", err, c.cause, c.tooLarge)
		}
	}
}

func TestALaterVersionsAdditionsArePassedOver(t *testing.T) {
	columns := []uint64{2, 1, uint64(len(rankColumns)) + 1, columnLinear, 14, 2}
	columns = append(columns, slices.Repeat([]uint64{columnLinear, 0, 0}, len(rankColumns)-1)...)
	columns = append(columns, columnDeltas, 5, 5, 99) // a new column, and a new table
	b, err := DecodeBatch(sealed(appendSection(nil, 77, []byte("a new section")), frameSection(plainBlock(columns...), nil)))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]Rank{{Rank: 7}, {Rank: 8}}, b.Frames[0].Ranks); diff != "" {
		t.Error(diff)
	}
}

// Whatever a rank holds, its heartbeat must get through.
func TestTheEncoderCutsWhatWouldBeRefused(t *testing.T) {
	frame := Frame{Launch: "k", Seq: 1}
	comms := slices.Repeat([]Comm{{Recent: make([]Step, 4)}}, MaxList+1)
	for rank := range int32(80) {
		frame.Ranks = append(frame.Ranks, Rank{
			Rank: rank, Idle: 1999 * time.Millisecond, SinceCPU: -time.Second, Detail: &Detail{Comms: comms},
			Activity: Activity{Site: Site{Function: "\xff\x00" + strings.Repeat("é", MaxTextBytes)}},
		})
	}
	got := roundTrip(t, &Batch{Node: "n1", Frames: []Frame{frame}}).Frames[0].Ranks[79]
	if n := len(got.Detail.Comms); n == 0 || n >= MaxList || len(got.Detail.Comms[n-1].Recent) != 4 || !got.Detail.CommsCut {
		t.Errorf("got %d communicators, marked as cut: %t", n, got.Detail.CommsCut)
	}
	if got.Idle != 1900*time.Millisecond || got.SinceCPU != 0 || !strings.HasSuffix(got.Site.Function, "é") {
		t.Errorf("got idle %s, since CPU %s, function %.20q", got.Idle, got.SinceCPU, got.Site.Function)
	}
}

// FuzzDecodeBatch seals its input, and also tries it as each kind of block, as
// random bytes would get past neither the checksum nor zstd.
func FuzzDecodeBatch(f *testing.F) {
	for _, recorded := range recordedBatches(f) {
		f.Add(recorded[headBytes:])
		batch, err := new(Checker).Check(recorded)
		if err != nil {
			f.Fatal(err)
		}
		for _, frame := range batch.Packed {
			f.Add(decompress(frame.Beats, &budget{}).data)
			f.Add(decompress(frame.Details, &budget{}).data)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		block := append(uvarints(methodPlain, uint64(len(input))), input...)
		for _, data := range [][]byte{
			input, sealed(input), sealed(frameSection(block, nil)), sealed(frameSection(risingRanks(8), block)),
			sealed(appendSection(nil, sectionOutput, block)), sealed(appendSection(nil, sectionRosters, block)),
		} {
			batch, err := DecodeBatch(data)
			if err != nil {
				continue
			}
			// What a server has accepted must be fit to send.
			if again, err := EncodeBatch(batch); err == nil {
				if _, err := DecodeBatch(again); err != nil {
					t.Fatalf("our own encoding is refused: %v", err)
				}
			} else if !errors.Is(err, ErrTooLarge) {
				t.Fatalf("an accepted batch is unfit: %v", err)
			}
		}
	})
}
