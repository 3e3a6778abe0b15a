package wire

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A block is the unit of compression: a method, the size of the content, and
// the content as that method leaves it.
const (
	methodPlain = 0
	methodZstd  = 1

	// Below this size zstd saves less than it costs.
	minCompressed = 256
)

// The codecs are costly to make and safe to share, and keep nothing between
// calls. Their options are constant, so an error is a bug.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true)))
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxMemory(MaxUnpackedBytes)))
	})
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func compress(content []byte) []byte {
	out := make([]byte, 1, 64+len(content)/4)
	out = binary.AppendUvarint(out, uint64(len(content)))
	if len(content) < minCompressed {
		return append(out, content...)
	}
	out[0] = methodZstd
	return zstdEncoder().EncodeAll(content, out)
}

// decompress returns a reader of a block's content. It allocates no more than
// the block declares, and only if that is within the budget.
func decompress(block []byte, spent *budget) reader {
	r := reader{data: block}
	method := r.uvarint()
	size := r.count("bytes after decompression", MaxUnpackedBytes)
	r.fail(spent.spendBytes(size))
	if r.err != nil {
		return r
	}
	switch method {
	case methodPlain:
	case methodZstd:
		// The slack lets the decoder copy in whole words.
		content, err := zstdDecoder().DecodeAll(r.data, make([]byte, 0, size+16))
		if r.data = content; err != nil {
			r.fail(fmt.Errorf("decompress a block declared as %d bytes: %w", size, err))
		}
	default:
		r.fail(fmt.Errorf("compression method %d is not known", method))
	}
	if len(r.data) != size {
		r.fail(fmt.Errorf("a block declared as %d bytes holds %d", size, len(r.data)))
	}
	return r
}
