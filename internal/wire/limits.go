package wire

import (
	"errors"
	"fmt"
)

// The limits of one Batch. A server refuses what passes them, and EncodeBatch
// does not produce it.
const (
	MaxBatchBytes    = 8 << 20  // as sent
	MaxUnpackedBytes = 32 << 20 // after decompression, all parts together
	MaxFrames        = 1024
	MaxRosters       = 1024
	MaxRosterBytes   = 1 << 20 // of all rosters together, as JSON
	MaxChunks        = 1 << 16
	MaxOutputBytes   = 4 << 20 // of all chunks together
	// MaxRows bounds the ranks, communicators, threads, operations and the like
	// in all frames together. Columns compress so well that bytes do not.
	MaxRows = 1 << 19

	MaxRanks     = 1 << 21 // in a launch
	MaxNodeRanks = 4096    // in a frame or a roster
	// MaxList bounds each list in a Detail, communicators among them.
	// EncodeBatch cuts a longer one, and marks it as cut.
	MaxList   = 1 << 16
	MaxRecent = 64 // of Comm.Recent; the oldest are left out

	MaxNameBytes     = 255  // of what names a node, a launch or a job
	MaxTextBytes     = 4096 // of any other text; EncodeBatch cuts what is longer
	MaxSettings      = 256
	MaxOtherCommands = 7
)

// ErrTooLarge is wrapped by each error about a limit on size. The same content
// may pass in smaller batches.
var ErrTooLarge = errors.New("too large")

func tooLarge(what string, n, limit int) error {
	return fmt.Errorf("%w: %d %s, and the limit is %d", ErrTooLarge, n, what, limit)
}

// budget is what decoding one batch has used of the limits that span its parts.
type budget struct{ bytes, rows int }

func (b *budget) spendBytes(n int) error {
	if b.bytes += n; b.bytes > MaxUnpackedBytes {
		return tooLarge("bytes after decompression", b.bytes, MaxUnpackedBytes)
	}
	return nil
}

func (b *budget) spendRows(n int) error {
	if b.rows += n; b.rows > MaxRows {
		return tooLarge("rows of ranks and their detail", b.rows, MaxRows)
	}
	return nil
}
