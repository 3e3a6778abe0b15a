package stacks

import (
	"encoding/binary"
	"io"

	"github.com/rankwatch/rankwatch/collectors/redact"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// glibcFile is the start of glibc's FILE. Macros such as putc_unlocked compile
// these offsets into programs, so they cannot change.
type glibcFile struct {
	Flags, _                   uint32
	ReadPtr, ReadEnd, ReadBase uint64
	WriteBase, WritePtr        uint64
	WriteEnd                   uint64
	BufferBase, BufferEnd      uint64
}

// unflushed returns the end of what stdio holds for "stdout" or "stderr", if that is text.
func unflushed(process *symbols.Process, stream string) []byte {
	const magic = 0xfbad
	address, found := process.Variable("_IO_2_1_"+stream+"_", symbols.IsCLibrary)
	if !found { // a static program has its own
		address, found = process.Variable("_IO_2_1_"+stream+"_", process.IsProgram)
	}
	var file glibcFile
	if !found || binary.Read(io.NewSectionReader(process, int64(address), 128), binary.LittleEndian, &file) != nil {
		return nil
	}
	inBuffer := file.BufferBase <= file.WriteBase && file.WritePtr <= file.BufferEnd
	if file.Flags>>16 != magic || !inBuffer || file.WritePtr <= file.WriteBase {
		return nil
	}
	text := make([]byte, min(file.WritePtr-file.WriteBase, wire.MaxUnflushed))
	if _, err := process.ReadAt(text, int64(file.WritePtr)-int64(len(text))); err != nil {
		return nil
	}
	if !redact.IsText(text) || redact.StartsBinary(text) {
		return nil
	}
	return text
}
