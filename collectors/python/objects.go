package python

import (
	"bytes"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Offsets that are the same in all versions.
const (
	typeOfObject = 8
	sizeOfObject = 16 // of a str, bytes or list
	nameOfType   = 24
	itemsOfList  = 24
	dataOfBytes  = 32
	stateOfStr   = 32
	keysOfDict   = 32
)

const (
	maxCodes     = 4096
	maxName      = 1024
	maxLineTable = 4 << 20
	maxEntries   = 4096
)

// codeKey tells a code object from an earlier one at its address.
type codeKey struct {
	address, file, name, lines uint64
	firstLine                  int32
}

type code struct {
	file, name string
	lines      []byte
	firstLine  int32
}

// codeAt is nil for what is no code object.
func (i *Interpreter) codeAt(address uint64) *code {
	at := &i.at
	raw := i.read(address, max(at.file, at.name, at.lines, at.firstLine)+8)
	if raw.word(typeOfObject) != i.codeType {
		return nil
	}
	key := codeKey{address, raw.word(at.file), raw.word(at.name), raw.word(at.lines), raw.int(at.firstLine)}
	if c := i.codes[key]; c != nil {
		return c
	}
	c := &code{
		wire.ValidText(i.str(key.file, maxName)), wire.ValidText(i.str(key.name, maxName)), i.bytes(key.lines, maxLineTable), key.firstLine,
	}
	if c.name == "" || c.lines == nil {
		return nil
	}
	if len(i.codes) >= maxCodes {
		clear(i.codes)
	}
	i.codes[key] = c
	return c
}

// bytes is nil for one that cannot be read, or is longer than most.
func (i *Interpreter) bytes(address, most uint64) []byte {
	if head := i.read(address, dataOfBytes); head != nil && head.word(sizeOfObject) <= most {
		return i.read(address+dataOfBytes, head.word(sizeOfObject))
	}
	return nil
}

// str is empty for one that cannot be read, or is longer than most.
func (i *Interpreter) str(address, most uint64) string {
	const compact, ascii = 1 << 5, 1 << 6
	head := i.read(address, stateOfStr+8)
	size, state := head.word(sizeOfObject), head.byte(stateOfStr)
	width := uint64(state >> 2 & 7)
	switch {
	case size > most || state&compact == 0 || width != 1 && width != 2 && width != 4:
		return ""
	case state&ascii != 0:
		return string(i.read(address+i.at.asciiSize, size))
	}
	data := append(i.read(address+i.at.compactSize, size*width), make([]byte, 8)...)
	var runes []rune
	for at := uint64(0); at+8 < uint64(len(data)); at += width {
		runes = append(runes, rune(data.word(at)&(1<<(8*width)-1)))
	}
	return string(runes)
}

func (i *Interpreter) typeName(object uint64) string {
	name, _, _ := bytes.Cut(i.read(i.word(i.word(object+typeOfObject)+nameOfType), 24), []byte{0})
	return string(name)
}

// item looks a key up in a module's dict.
func (i *Interpreter) item(dict uint64, key string) uint64 {
	keys := i.word(dict + keysOfDict)
	head := i.read(keys, 40)
	// An entry ends with its key and value. It starts with a hash, unless all keys are known to be str.
	indexes, count, size := 32+uint64(1)<<head.byte(9), head.word(24), uint64(24)
	switch slots := head.word(8); {
	case i.at.minor > 10 && head.byte(10) != 0:
		size = 16
	case i.at.minor <= 10 && slots <= 0xff:
		indexes, count = 40+slots, head.word(32)
	case i.at.minor <= 10:
		indexes, count = 40+2*slots, head.word(32)
	}
	entries := i.read(keys+indexes, min(count, maxEntries)*size)
	for end := size; end <= uint64(len(entries)); end += size {
		if i.str(entries.word(end-16), uint64(len(key))) == key {
			return entries.word(end - 8)
		}
	}
	return 0
}
