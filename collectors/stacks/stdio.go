package stacks

import (
	"encoding/binary"
	"io"

	"github.com/rankwatch/rankwatch/collectors/python"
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

// Buffer is what stdio, and Python, hold for one of a process's streams.
type Buffer struct {
	process *symbols.Process
	address uint64 // 0 if it was not found
	python  python.Stream
}

// FindBuffer finds a stream's.
func FindBuffer(process *symbols.Process, pid int, stream wire.Stream) Buffer {
	name := "_IO_2_1_" + stream.String() + "_"
	address, found := process.Variable(name, symbols.IsCLibrary)
	if !found { // a static program has its own
		address, _ = process.Variable(name, process.IsProgram)
	}
	buffer := Buffer{process: process.MemoryOnly(), address: address}
	if interpreter, err := python.Find(process, pid); err == nil {
		buffer.python = interpreter.Stream(stream)
	}
	return buffer
}

// Read returns up to the last so many bytes, if they are text. It does not stop the process.
func (b Buffer) Read(most uint64) []byte {
	text := b.python.Unflushed(most)
	if text = append(b.stdio(most-uint64(len(text))), text...); len(text) == 0 || !redact.IsText(text) || redact.StartsBinary(text) {
		return nil
	}
	return text
}

func (b Buffer) stdio(most uint64) []byte {
	const magic = 0xfbad
	var file glibcFile
	if b.address == 0 || binary.Read(io.NewSectionReader(b.process, int64(b.address), 128), binary.LittleEndian, &file) != nil {
		return nil
	}
	inBuffer := file.BufferBase <= file.WriteBase && file.WritePtr <= file.BufferEnd
	if file.Flags>>16 != magic || !inBuffer || file.WritePtr <= file.WriteBase {
		return nil
	}
	text := make([]byte, min(file.WritePtr-file.WriteBase, most))
	if _, err := b.process.ReadAt(text, int64(file.WritePtr)-int64(len(text))); err != nil {
		return nil
	}
	return text
}
