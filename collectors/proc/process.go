package proc

import (
	"bytes"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// IO counts a process's bytes, and those of the children it has waited for.
type IO struct {
	// Read and Written count read and write calls on anything: files, pipes, sockets.
	Read, Written uint64
	Reads         uint64 // calls
	// Storage counts what was fetched from, or is bound for, a disk or a file server.
	Storage uint64
}

// Sample is a process at one moment.
type Sample struct {
	Stat
	IO IO // zero if the kernel withholds it
}

// Process is a process that is sampled again and again.
type Process struct {
	PID      int
	stat, io int
	pidfd    int
}

// Open begins to watch a process.
func Open(pid int) (*Process, error) {
	stat, err := open(path(pid, "stat"))
	if err != nil {
		return nil, err
	}
	p := &Process{PID: pid, stat: stat}
	// Both are -1 where the kernel is too old or forbids them.
	p.io, _ = open(path(pid, "io"))
	if p.pidfd, err = unix.PidfdOpen(pid, 0); err != nil {
		p.pidfd = -1
	}
	return p, nil
}

// Sample reads the process's state. For a process that has gone, the error
// satisfies IsGone.
func (p *Process) Sample() (Sample, error) {
	var buf [statBytes]byte
	text, err := reread(p.stat, buf[:])
	if err != nil {
		return Sample{}, err
	}
	stat, err := parseStat(text)
	if err != nil {
		return Sample{}, err
	}
	sample := Sample{Stat: stat}
	if text, err := reread(p.io, buf[:]); err == nil {
		sample.IO = parseIO(text)
	}
	return sample, nil
}

// ExitStatus says how a process that has gone ended. Linux tells others than
// its parent from version 6.15.
func (p *Process) ExitStatus() (unix.WaitStatus, bool) {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	err := unix.IoctlPidfdInfo(p.pidfd, &info)
	return unix.WaitStatus(info.Exit_code), err == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0
}

// Alive reports whether the process has not ended.
func (p *Process) Alive() bool {
	sample, err := p.Sample()
	return err == nil && !sample.State.Gone()
}

// Signal sends a signal, unless the process has ended and its pid may be another's.
func (p *Process) Signal(signal unix.Signal) {
	if p.Alive() {
		_ = unix.Kill(p.PID, signal) // it may end at any moment
	}
}

// Close stops watching the process.
func (p *Process) Close() {
	for _, fd := range []int{p.stat, p.io, p.pidfd} {
		if fd >= 0 {
			_ = unix.Close(fd) // nothing was written
		}
	}
	p.stat, p.io, p.pidfd = -1, -1, -1
}

// IsGone reports whether an error says that the process no longer exists.
func IsGone(err error) bool {
	return errors.Is(err, unix.ESRCH) || errors.Is(err, fs.ErrNotExist)
}

// ReadSample samples a process once.
func ReadSample(pid int) (Sample, error) {
	p, err := Open(pid)
	if err != nil {
		return Sample{}, err
	}
	defer p.Close()
	return p.Sample()
}

func parseIO(text []byte) IO {
	var io IO
	for line := range bytes.Lines(text) {
		name, value, _ := bytes.Cut(line, []byte(": "))
		switch string(name) {
		case "rchar":
			io.Read = decimal(value)
		case "syscr":
			io.Reads = decimal(value)
		case "wchar":
			io.Written = decimal(value)
		case "read_bytes", "write_bytes":
			io.Storage += decimal(value)
		}
	}
	return io
}
