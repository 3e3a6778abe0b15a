package python

// lineAt finds the line of the instruction at a byte of a function's code. It is 0 for one that
// has none. It reports false if the table does not reach so far.
func lineAt(minor int, table []byte, first int32, offset uint64) (line int32, found bool) {
	switch minor {
	case 9:
		return lineInSteps(table, first, offset), true
	case 10:
		return lineInRanges(table, first, offset)
	}
	return lineInLocations(table, first, offset)
}

// lineInSteps reads pairs of how far on the next line starts, and by how much its number differs.
func lineInSteps(table []byte, line int32, offset uint64) int32 {
	var start uint64
	for ; len(table) >= 2; table = table[2:] {
		if start += uint64(table[0]); start > offset {
			break
		}
		line += int32(int8(table[1]))
	}
	return line
}

// lineInRanges reads pairs of a range's length, and by how much its line differs.
func lineInRanges(table []byte, line int32, offset uint64) (int32, bool) {
	const noLine = -128
	var end uint64
	for ; len(table) >= 2; table = table[2:] {
		own := int32(0)
		if change := int8(table[1]); change != noLine {
			line += int32(change)
			own = line
		}
		if end += uint64(table[0]); end > offset {
			return own, true
		}
	}
	return 0, false
}

// lineInLocations reads entries that each start with a byte whose top bit is set. That has
// the entry's form, and how many instructions of two bytes it covers.
func lineInLocations(table []byte, line int32, offset uint64) (int32, bool) {
	const oneLine, noColumns, long, none = 10, 13, 14, 15
	var end uint64
	for at, head := range table {
		if head&0x80 == 0 {
			continue
		}
		form := head >> 3 & 0xf
		if form == noColumns || form == long {
			line += signedVarint(table[at+1:])
		} else if form >= oneLine && form < noColumns {
			line += int32(form - oneLine)
		}
		if end += 2 * uint64(head&7+1); end <= offset {
			continue
		}
		if form == none {
			return 0, true
		}
		return line, true
	}
	return 0, false
}

// signedVarint has six bits in each byte, and the sign in the lowest of all.
func signedVarint(data []byte) int32 {
	var value int32
	for i, b := range data[:min(len(data), 5)] {
		if value |= int32(b&63) << (6 * i); b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
