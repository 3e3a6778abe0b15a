package grid

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/klauspost/compress/flate"
)

// Encoder packs the messages of one live page. It compresses them itself,
// because proxies often strip the websocket's own compression.
//
// A message is the length of its first part as four little-endian bytes, then
// a JSON header and the cells, each as a raw DEFLATE stream.
type Encoder struct {
	runs  *flate.Writer // finds repeats
	noise *flate.Writer // only counts bytes, which does better where nothing repeats
}

// NewEncoder returns an encoder for use by one goroutine.
func NewEncoder() *Encoder {
	// NewWriter fails only on an unknown level.
	runs, _ := flate.NewWriter(nil, flate.DefaultCompression)
	noise, _ := flate.NewWriter(nil, flate.HuffmanOnly)
	return &Encoder{runs: runs, noise: noise}
}

// Encode returns the message for a header and the cells of a grid.
func (e *Encoder) Encode(header any, cells []byte) ([]byte, error) {
	text, err := json.Marshal(header)
	if err != nil {
		return nil, fmt.Errorf("encode the grid's header: %w", err)
	}
	first, second := deflate(e.runs, text), deflate(e.runs, cells)
	if len(second) > len(cells)/8 {
		if counted := deflate(e.noise, cells); len(counted) < len(second) {
			second = counted
		}
	}
	message := binary.LittleEndian.AppendUint32(nil, uint32(len(first)))
	return append(append(message, first...), second...), nil
}

func deflate(w *flate.Writer, data []byte) []byte {
	var packed bytes.Buffer
	w.Reset(&packed)
	// Writing to memory cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}
