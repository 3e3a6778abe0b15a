package node

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// wholeWrite is the most that a pipe takes in one piece.
const wholeWrite = 4096

// postNotices writes each of the server's notices that is for this node into its launch's stderr, once.
func (c *Collector) postNotices(notices []wire.Notice) {
	for _, notice := range notices {
		l := c.launchNamed(notice.Launch)
		if l == nil || l.noticed || !slices.ContainsFunc(l.ranks, func(r *rank) bool { return r.number == notice.Rank }) {
			continue
		}
		l.noticed = true
		if slices.ContainsFunc(l.ranks, func(r *rank) bool { return r.info.Noticed }) {
			continue // by the collector before
		}
		var text strings.Builder
		for _, line := range slices.DeleteFunc(slices.Clone(notice.Lines), func(line string) bool { return line == "" }) {
			fmt.Fprintf(&text, "rankwatch: %s\n", wire.CutText(terminal.Line(line), wholeWrite/len(notice.Lines)-16))
		}
		var writes []func() bool
		for _, r := range l.ranks {
			if write := r.errorWriter(text.String()); write != nil {
				writes = append(writes, write)
			}
		}
		// A file system may be what hangs.
		go slices.ContainsFunc(writes, func(write func() bool) bool { return write() })
	}
}

// errorWriter returns nil unless the rank's stderr is a log that the job wants notices in.
// Its function reports whether the text was written.
func (r *rank) errorWriter(text string) func() bool {
	if r.page == nil || r.beat.State.Gone() {
		return nil
	}
	env, which := identity.Env(r.page.Env), r.errorStream()
	s, page := &r.streams[which-1], r.page
	if env.TurnedOff(identity.VarNotice) || s.withheld == whyBinary || s.binaryParts ||
		env.Fate(which) == identity.Piped && env.Fate(wire.Stdout) == identity.Piped {
		return nil
	}
	if last, _, _ := page.ReadOutput(which, s.ring.Written-1, make([]byte, 1)); len(last) == 1 && last[0] != '\n' {
		text = "\n" + text
	}
	// Past the relay it is not taken for the rank's own output.
	pid, fd := r.info.ClaimerPID, int(wire.Stderr)
	if s.ring.Route == probe.Relayed && s.ring.Captured {
		pid, fd = r.info.ForwarderPID, int(which)
	}
	return func() bool {
		if target := proc.DescriptorTarget(pid, fd); strings.HasPrefix(target, "/dev/") && !strings.HasPrefix(target, "/dev/pts/") {
			return false
		}
		file, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, fd), unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return false
		}
		defer unix.Close(file)
		if _, err := unix.Write(file, []byte(text)); err != nil {
			return false
		}
		_ = page.MarkNoticed() // the page may have been removed
		return true
	}
}
