package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"
	"unsafe"
)

// Resolution is the step in which a frame's durations travel. They are rounded
// down, so they stay lower bounds.
const Resolution = 100 * time.Millisecond

// The ways in which a column is written.
const (
	columnLinear = 0 // the first value and a constant step
	columnDeltas = 1 // each value less the one a stride before it

	maxColumns = 64
)

// column is one field of a table's rows, as an integer. Later versions add
// columns at the end: a reader passes over those it does not know, and leaves
// zero in those it does not find.
type column[Row any] struct {
	get func(*Row, *encoder) int64
	set func([]Row, []int64, *decoder)
}

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func number[Row any, N integer](field func(*Row) *N) column[Row] {
	return column[Row]{
		func(row *Row, _ *encoder) int64 { return int64(*field(row)) },
		func(rows []Row, values []int64, d *decoder) {
			for i, v := range values {
				if int64(N(v)) != v {
					d.fail(fmt.Errorf("%d does not fit in a %T", v, N(0)))
					return
				}
				*field(&rows[i]) = N(v)
			}
		},
	}
}

func duration[Row any](field func(*Row) *time.Duration) column[Row] {
	const longest = int64(1 << 62 / Resolution)
	return column[Row]{
		func(row *Row, _ *encoder) int64 { return min(max(0, int64(*field(row)/Resolution)), longest) },
		func(rows []Row, values []int64, d *decoder) {
			for i, v := range values {
				if v < 0 || v > longest {
					d.fail(fmt.Errorf("a duration of %d tenths of a second is out of range", v))
					return
				}
				*field(&rows[i]) = time.Duration(v) * Resolution
			}
		},
	}
}

// float is a column of the bits of finite numbers.
func float[Row any](field func(*Row) *float64) column[Row] {
	return column[Row]{
		func(row *Row, _ *encoder) int64 { return int64(math.Float64bits(*field(row))) },
		func(rows []Row, values []int64, d *decoder) {
			for i, v := range values {
				number := math.Float64frombits(uint64(v))
				if math.IsNaN(number) || math.IsInf(number, 0) {
					d.fail(fmt.Errorf("%v is not a finite number", number))
					return
				}
				*field(&rows[i]) = number
			}
		},
	}
}

func flag[Row any](field func(*Row) *bool) column[Row] {
	return column[Row]{
		func(row *Row, _ *encoder) int64 { return bit(*field(row)) },
		func(rows []Row, values []int64, _ *decoder) {
			for i, v := range values {
				*field(&rows[i]) = v != 0
			}
		},
	}
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// text is a column of indexes into the block's texts.
func text[Row any](field func(*Row) *string) column[Row] {
	return column[Row]{
		func(row *Row, e *encoder) int64 { return e.texts.index(*field(row)) },
		func(rows []Row, values []int64, d *decoder) {
			for i, v := range values {
				*field(&rows[i]) = lookUp(d, d.texts, v)
			}
		},
	}
}

// list is a column of counts. Each row owns that many rows of a table that came
// earlier in the block, which *pool holds until they are handed out.
func list[Row, Item any](what string, field func(*Row) *[]Item, pool func(*decoder) *[]Item) column[Row] {
	return column[Row]{
		func(row *Row, _ *encoder) int64 { return int64(len(*field(row))) },
		func(rows []Row, values []int64, d *decoder) {
			items := pool(d)
			for i, n := range values {
				if n != 0 {
					*field(&rows[i]) = claim(d, items, n, MaxList, what)
				}
			}
		},
	}
}

func claim[Item any](d *decoder, items *[]Item, n int64, limit int, what string) (claimed []Item) {
	switch {
	case d.err != nil:
	case n < 0 || n > int64(len(*items)):
		d.fail(fmt.Errorf("a list claims %d %s, and %d are left", n, what, len(*items)))
	case n > int64(limit):
		d.fail(tooLarge(what+" of one rank", int(n), limit))
	default:
		claimed, *items = (*items)[:n:n], (*items)[n:]
	}
	return claimed
}

// dictionary numbers distinct values from 1. The zero value is always 0.
type dictionary[T comparable] struct {
	values  []T
	indexes map[T]int64
}

func (d *dictionary[T]) index(v T) int64 {
	var zero T
	if v == zero {
		return 0
	}
	i, ok := d.indexes[v]
	if !ok {
		if d.indexes == nil {
			d.indexes = map[T]int64{}
		}
		d.values = append(d.values, v)
		i = int64(len(d.values))
		d.indexes[v] = i
	}
	return i
}

func lookUp[T any](d *decoder, values []T, index int64) (v T) {
	if index < 0 || index > int64(len(values)) {
		d.fail(fmt.Errorf("index %d points outside a dictionary of %d", index, len(values)))
	} else if index > 0 {
		v = values[index-1]
	}
	return v
}

// appendTable writes rows column by column. Where each rank has stride rows,
// a value is most like the one that many rows before it.
func appendTable[Row any](out []byte, e *encoder, columns []column[Row], rows []Row, stride int) []byte {
	e.spent.rows += len(rows)
	out = binary.AppendUvarint(out, uint64(len(rows)))
	if len(rows) == 0 {
		return out
	}
	stride = max(1, stride)
	out = binary.AppendUvarint(out, uint64(stride))
	out = binary.AppendUvarint(out, uint64(len(columns)))
	values := make([]int64, len(rows))
	for _, c := range columns {
		for i := range rows {
			values[i] = c.get(&rows[i], e)
		}
		out = appendColumn(out, values, stride)
	}
	return out
}

func appendColumn(out []byte, values []int64, stride int) []byte {
	if step, ok := constantStep(values); ok {
		return binary.AppendVarint(binary.AppendVarint(append(out, columnLinear), values[0]), step)
	}
	out = append(out, columnDeltas)
	for i, v := range values {
		if i >= stride {
			v -= values[i-stride]
		}
		out = binary.AppendVarint(out, v)
	}
	return out
}

func constantStep(values []int64) (step int64, ok bool) {
	if len(values) > 1 {
		step = values[1] - values[0]
	}
	for i := 2; i < len(values); i++ {
		if values[i]-values[i-1] != step {
			return 0, false
		}
	}
	return step, true
}

// readTable reads what appendTable wrote, into the storage of rows if it fits.
func readTable[Row any](d *decoder, what string, limit int, columns []column[Row], rows []Row) []Row {
	n := d.count(what, limit)
	d.fail(d.spent.spendRows(n))
	if n == 0 || d.err != nil {
		return rows[:0]
	}
	stride := d.count("rows in a stride", MaxRows)
	found := d.count("columns", maxColumns)
	if cap(rows) < n {
		rows = make([]Row, n)
		d.made += n * int(unsafe.Sizeof(rows[0]))
	} else {
		rows = rows[:n]
		clear(rows)
	}
	d.values = slices.Grow(d.values[:0], n)[:n]
	for i := 0; i < found && d.err == nil; i++ {
		if d.readColumn(stride) && i < len(columns) {
			columns[i].set(rows, d.values, d)
		}
	}
	return rows
}

// readColumn fills d.values, unless they are all zero, which it reports as false.
func (d *decoder) readColumn(stride int) bool {
	values := d.values
	switch method := d.uvarint(); {
	case method == columnLinear:
		v, step := d.varint(), d.varint()
		if v == 0 && step == 0 {
			return false
		}
		for i := range values {
			values[i] = v
			v += step
		}
	case method == columnDeltas && stride > 0:
		d.readDeltas(values, stride)
	default:
		d.fail(fmt.Errorf("column method %d with stride %d is not known", method, stride))
	}
	return d.err == nil
}

// readDeltas is the decoder's inner loop, so it reads short varints itself.
func (r *reader) readDeltas(values []int64, stride int) {
	data, at := r.data, 0
	for i := range values {
		var u uint64
		if at < len(data) && data[at] < 0x80 {
			u = uint64(data[at])
			at++
		} else {
			var n int
			if u, n = binary.Uvarint(data[at:]); n <= 0 {
				r.fail(errTruncated)
				return
			}
			at += n
		}
		v := unzigzag(u)
		if i >= stride {
			v += values[i-stride]
		}
		values[i] = v
	}
	r.data = data[at:]
}
