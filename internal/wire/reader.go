package wire

import (
	"encoding/binary"
	"errors"
)

var errTruncated = errors.New("it is cut short")

// reader takes values from the front of a buffer. After the first failure it
// yields zeros, so a caller looks at err once, at the end.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.data = err, nil
	}
}

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail(errTruncated)
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) varint() int64 { return unzigzag(r.uvarint()) }

func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }

func (r *reader) count(what string, limit int) int {
	n := r.uvarint()
	if n > uint64(limit) {
		r.fail(tooLarge(what, int(min(n, 1<<62)), limit))
		return 0
	}
	return int(n)
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail(errTruncated)
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}

// bytes reads what appendBytes wrote. The result shares the buffer.
func (r *reader) bytes() []byte { return r.take(r.uvarint()) }

func appendBytes[T string | []byte](out []byte, b T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(b))), b...)
}
