package unwind

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/rankwatch/rankwatch/collectors/symbols"
)

const (
	maxEntryBytes = 1 << 20
	maxEntries    = 1 << 20 // that are indexed here, for a module with no index of its own
	maxRows       = 256     // remembered for a module; a full cache is emptied
)

// table is one module's .eh_frame.
type table struct {
	contents      io.ReaderAt // by address
	index, frames uint64      // the addresses of .eh_frame_hdr and .eh_frame

	mu      sync.Mutex
	rows    map[uint64]*row // nil for an address that has none
	scanned []indexEntry    // stands in for .eh_frame_hdr, which static programs lack
}

type indexEntry struct{ start, entry uint64 }

// common is a CIE: what the entries of many functions share.
type common struct {
	codeFactor     uint64
	dataFactor     int64
	returnRegister int
	encoding       byte // of its functions' addresses
	augmented      bool
	signal         bool
	program        cursor
}

// function is an FDE: how to unwind a range of addresses.
type function struct {
	common
	start, size uint64
	own         cursor // runs after the common program
}

func newTable(module *symbols.Module) *table {
	t := &table{contents: module, rows: map[uint64]*row{}}
	t.index, t.frames = module.UnwindTables()
	return t
}

func (t *table) rowAt(address uint64) *row {
	t.mu.Lock()
	defer t.mu.Unlock()
	rules, known := t.rows[address]
	if known {
		return rules
	}
	if f, ok := t.function(t.search(address)); ok && address-f.start < f.size {
		rules = f.rowAt(address)
	}
	if len(t.rows) >= maxRows {
		clear(t.rows)
	}
	t.rows[address] = rules
	return rules
}

func (t *table) read(address, size uint64) cursor {
	data := make([]byte, size)
	n, _ := t.contents.ReadAt(data, int64(address))
	return cursor{data: data[:n], address: address}
}

// search returns where the entry is of the last function that starts at or
// before an address, or 0.
func (t *table) search(address uint64) uint64 {
	count, at := t.sorted()
	i := sort.Search(count, func(i int) bool { return at(i).start > address })
	if i == 0 {
		return 0
	}
	return at(i - 1).entry
}

// sorted gives access to the module's functions in rising order.
func (t *table) sorted() (count int, at func(int) indexEntry) {
	const version, signedWordFromIndex = 1, 0x3b
	header := t.read(t.index, 24)
	if f := header.take(4); t.index != 0 && f != nil && f[0] == version && f[3] == signedWordFromIndex {
		header.pointer(f[1])
		return int(uint32(header.pointer(f[2]))), func(i int) indexEntry {
			pair := t.read(header.address+8*uint64(i), 8)
			return indexEntry{t.index + uint64(pair.signed(4)), t.index + uint64(pair.signed(4))}
		}
	}
	if t.scanned == nil {
		t.scanned = t.scan()
	}
	return len(t.scanned), func(i int) indexEntry { return t.scanned[i] }
}

func (t *table) scan() []indexEntry {
	entries := []indexEntry{}
	address := t.frames
	for range maxEntries {
		body := t.entry(address)
		if !body.more() {
			break
		}
		if f, ok := t.function(address); ok {
			entries = append(entries, indexEntry{f.start, address})
		}
		address = body.address + uint64(len(body.data))
	}
	slices.SortFunc(entries, func(a, b indexEntry) int { return cmp.Compare(a.start, b.start) })
	return entries
}

// entry reads the body of a CIE or an FDE. It is empty if there is none.
func (t *table) entry(address uint64) cursor {
	header := t.read(address, 4)
	size := header.unsigned(4)
	if address == 0 || size > maxEntryBytes {
		return cursor{failed: true}
	}
	body := t.read(address+4, size)
	body.failed = uint64(len(body.data)) < size
	return body
}

func (t *table) function(address uint64) (f function, ok bool) {
	c := t.entry(address)
	from := c.address
	back := c.unsigned(4)
	if back == 0 { // a CIE
		return f, false
	}
	if f.common, ok = parseCommon(t.entry(from - back)); !ok {
		return f, false
	}
	f.start = c.pointer(f.encoding)
	f.size = c.pointer(f.encoding & formatMask)
	if f.augmented {
		c.block()
	}
	f.own = c
	return f, !c.failed
}

func parseCommon(c cursor) (common, bool) {
	var parsed common
	id, version := c.unsigned(4), c.byte()
	letters, _, _ := bytes.Cut(c.data, []byte{0})
	c.take(uint64(len(letters)) + 1)
	parsed.codeFactor, parsed.dataFactor = c.uleb(), c.sleb()
	if version == 1 {
		parsed.returnRegister = int(c.byte())
	} else {
		parsed.returnRegister = int(min(c.uleb(), registerCount))
	}
	letters, parsed.augmented = bytes.CutPrefix(letters, []byte("z"))
	if parsed.augmented {
		parsed.augment(letters, cursor{data: c.block()})
	}
	parsed.program = c
	understood := parsed.augmented || len(letters) == 0
	return parsed, id == 0 && understood && parsed.returnRegister < registerCount && !c.failed
}

func (c *common) augment(letters []byte, data cursor) {
	for _, letter := range letters {
		switch letter {
		case 'R':
			c.encoding = data.byte()
		case 'P': // the personality routine
			data.pointer(data.byte())
		case 'L': // the encoding of the language's own data
			data.byte()
		case 'S':
			c.signal = true
		}
	}
}
