package python

import "github.com/rankwatch/rankwatch/internal/wire"

// Offsets in io's TextIOWrapper and BufferedWriter, which are the same in all versions.
const (
	bufferOfText, pendingOfText, pendingSizeOfText       = 32, 136, 144
	dataOfBuffer, writeStart, writeEnd, capacityOfBuffer = 56, 88, 96, 120
)

// Stream is one of the interpreter's standard streams. The zero value holds nothing.
type Stream struct {
	interpreter *Interpreter
	address     uint64
}

// Stream finds the one that the interpreter began with, whatever has taken its place in sys since.
func (i *Interpreter) Stream(stream wire.Stream) Stream {
	sys := i.word(i.word(i.runtime+i.at.mainInterpreter) + i.at.sys)
	return Stream{i, i.item(sys, "__"+stream.String()+"__")}
}

// Unflushed returns up to the last so many bytes of what has been printed and not written. Several
// goroutines may call it.
func (s Stream) Unflushed(most uint64) []byte {
	const largest = 4 << 20
	i := s.interpreter
	if s.address == 0 || i.typeName(s.address) != "_io.TextIOWrapper" {
		return nil
	}
	var text []byte
	wrapper := i.read(s.address, pendingSizeOfText+8)
	if address := wrapper.word(bufferOfText); i.typeName(address) == "_io.BufferedWriter" {
		buffer := i.read(address, capacityOfBuffer+8)
		if start, end := buffer.word(writeStart), buffer.word(writeEnd); start < end && end <= min(buffer.word(capacityOfBuffer), largest) {
			text = i.read(buffer.word(dataOfBuffer)+start, end-start)
		}
	}
	size := wrapper.word(pendingSizeOfText)
	if size > 0 && size <= largest {
		pending := i.pieces(wrapper.word(pendingOfText), size)
		if uint64(len(pending)) != size {
			return nil // it is printing just now
		}
		text = append(text, pending...)
	}
	return text[uint64(len(text))-min(uint64(len(text)), most):]
}

// pieces joins a list of bytes and of str that are ASCII, or takes one alone.
func (i *Interpreter) pieces(address, most uint64) (text []byte) {
	items := []uint64{address}
	if i.typeName(address) == "list" {
		list := i.read(address, itemsOfList+8)
		array := i.read(list.word(itemsOfList), 8*min(list.word(sizeOfObject), 2*most))
		for items = nil; len(array) > 0; array = array[8:] {
			items = append(items, array.word(0))
		}
	}
	isBytes := map[uint64]bool{} // by type
	for _, item := range items {
		kind := i.word(item + typeOfObject)
		if _, known := isBytes[kind]; !known {
			isBytes[kind] = i.typeName(item) == "bytes"
		}
		if room := most - min(most, uint64(len(text))); isBytes[kind] {
			text = append(text, i.bytes(item, room)...)
		} else {
			text = append(text, i.str(item, room)...)
		}
	}
	return text
}
