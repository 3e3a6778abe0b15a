package output

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// copyRows is rows of output in the binary format of COPY. pgx's CopyFrom takes
// several times as long over each value, and a row may be a single line.
type copyRows []byte

const (
	copySQL    = `COPY output (job_id, launch_id, start, at, rank, stream, last, data) FROM STDIN (FORMAT binary)`
	copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" // no flags, no extension
	// copyEpoch is the start of the year 2000, from which Postgres counts microseconds.
	copyEpoch = 946_684_800 * int64(time.Second/time.Microsecond)
)

// add appends the number of columns, and then each value after its size.
func (rows *copyRows) add(c Chunk, start int64, data []byte, last bool) {
	order := binary.BigEndian
	out := order.AppendUint16(*rows, 8)
	for _, value := range [...]int64{c.JobID, c.LaunchID, start, c.WrittenAt.UnixMicro() - copyEpoch} {
		out = order.AppendUint64(order.AppendUint32(out, 8), uint64(value))
	}
	out = order.AppendUint32(order.AppendUint32(out, 4), uint32(c.Rank))
	out = order.AppendUint16(order.AppendUint32(out, 2), uint16(c.Stream))
	if out = append(order.AppendUint32(out, 1), 0); last {
		out[len(out)-1] = 1
	}
	*rows = append(order.AppendUint32(out, uint32(len(data))), data...)
}

func (rows copyRows) insert(ctx context.Context, tx pgx.Tx) error {
	whole := io.MultiReader(strings.NewReader(copyHeader), bytes.NewReader(rows), strings.NewReader("\xff\xff"))
	_, err := tx.Conn().PgConn().CopyFrom(ctx, whole, copySQL)
	return err
}
