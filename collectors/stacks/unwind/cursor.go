package unwind

// cursor reads DWARF's encodings. Past the end it yields zeros and sets failed,
// so that a caller checks once.
type cursor struct {
	data    []byte
	address uint64 // of data[0]
	failed  bool
}

func (c *cursor) more() bool { return len(c.data) > 0 && !c.failed }

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.failed, c.data = true, nil
		return nil
	}
	taken := c.data[:n]
	c.data, c.address = c.data[n:], c.address+n
	return taken
}

// unsigned reads a little-endian number of n bytes.
func (c *cursor) unsigned(n uint64) uint64 {
	var value uint64
	for i, b := range c.take(n) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

func (c *cursor) signed(n uint64) int64 {
	unused := 64 - 8*n
	return int64(c.unsigned(n)<<unused) >> unused
}

func (c *cursor) byte() byte { return byte(c.unsigned(1)) }

func (c *cursor) leb() (value uint64, bits uint) {
	for {
		b := c.byte()
		value |= uint64(b&0x7f) << bits
		bits += 7
		if b&0x80 == 0 {
			return value, bits
		}
	}
}

func (c *cursor) uleb() uint64 {
	value, _ := c.leb()
	return value
}

func (c *cursor) sleb() int64 {
	value, bits := c.leb()
	unused := 64 - min(bits, 64)
	return int64(value<<unused) >> unused
}

// block reads bytes that follow their own length.
func (c *cursor) block() []byte { return c.take(c.uleb()) }

// Parts of a pointer's encoding, DW_EH_PE_*.
const (
	formatMask = 0x0f
	baseMask   = 0x70
	fromItself = 0x10
)

func (c *cursor) pointer(encoding byte) uint64 {
	var base uint64
	if encoding&baseMask == fromItself {
		base = c.address
	}
	switch encoding & formatMask {
	case 0x00, 0x04, 0x0c:
		return base + c.unsigned(8)
	case 0x01:
		return base + c.uleb()
	case 0x02:
		return base + c.unsigned(2)
	case 0x03:
		return base + c.unsigned(4)
	case 0x09:
		return base + uint64(c.sleb())
	case 0x0a:
		return base + uint64(c.signed(2))
	case 0x0b:
		return base + uint64(c.signed(4))
	}
	c.failed = true
	return 0
}
