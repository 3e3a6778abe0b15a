package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// maxInterval keeps a node from putting off for ever the moment it is missed.
const maxInterval = time.Hour

// cleanText makes text fit for the wire and for a text column of Postgres.
func cleanText(s string) string { return CutText(s, MaxTextBytes) }

// ValidText puts U+FFFD for what Postgres refuses in text: NUL, and all that is not UTF-8.
func ValidText(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\xff"), "\uFFFD")
}

// CutText is ValidText of at most so many bytes.
func CutText(s string, limit int) string {
	if s = ValidText(s); len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "")
	}
	return s
}

func validText(s string) bool {
	return len(s) <= MaxTextBytes && utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

var errBadText = fmt.Errorf("text must be UTF-8 without NUL, of at most %d bytes", MaxTextBytes)

func checkName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%s is empty", what)
	case len(name) > MaxNameBytes:
		return fmt.Errorf("%s has %d bytes, and the limit is %d", what, len(name), MaxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s %q is not printable UTF-8", what, name)
	}
	return nil
}

func checkRank(rank int32) error {
	if rank < 0 || rank >= MaxRanks {
		return fmt.Errorf("rank %d is outside 0-%d", rank, MaxRanks-1)
	}
	return nil
}

func (r *Roster) check() error {
	switch {
	case r.Size < 0 || r.Size > MaxRanks:
		return fmt.Errorf("a launch of %d ranks is outside 0-%d", r.Size, MaxRanks)
	case len(r.Members) > MaxNodeRanks:
		return tooLarge("ranks on a node", len(r.Members), MaxNodeRanks)
	case len(r.Settings) > MaxSettings:
		return tooLarge("settings", len(r.Settings), MaxSettings)
	case len(r.OtherCommands) > MaxOtherCommands:
		return tooLarge("other commands", len(r.OtherCommands), MaxOtherCommands)
	case slices.ContainsFunc(r.OtherCommands, func(command string) bool { return !validText(command) }):
		return errBadText
	case r.Source != FromProbe && r.Source != FromStacks && r.Source != FromProcess:
		return fmt.Errorf("the source %.40q is not probe, stacks or process", r.Source)
	case len(r.Program) > MaxNameBytes:
		return tooLarge("bytes in the program's digest", len(r.Program), MaxNameBytes)
	case !validText(r.Program) || !validText(r.ProgramName) || !validText(r.Command) || !validText(r.Note) || !validText(r.OutputNote) || !validText(r.Library):
		return errBadText
	}
	for name, value := range r.Settings {
		if !validText(name) || !validText(value) {
			return errBadText
		}
	}
	for _, m := range r.Members {
		if err := checkRank(m.Rank); err != nil {
			return err
		}
	}
	return checkName("the launch key", r.Launch)
}

func (f *Frame) checkHeader() error {
	switch {
	case f.Seq == 0 || f.Seq >= math.MaxInt64:
		return fmt.Errorf("the sequence number %d is outside 1 to 2^63-2", f.Seq)
	case f.Interval < 0 || f.Interval > maxInterval:
		return fmt.Errorf("the interval %s is outside 0 to %s", f.Interval, maxInterval)
	}
	return checkName("the launch key", f.Launch)
}

func checkRanks(ranks []Rank) error {
	if len(ranks) > MaxNodeRanks {
		return tooLarge("ranks on a node", len(ranks), MaxNodeRanks)
	}
	for i := range ranks {
		r := &ranks[i]
		if err := checkRank(r.Rank); err != nil {
			return err
		}
		if i > 0 && r.Rank <= ranks[i-1].Rank {
			return fmt.Errorf("rank %d follows rank %d, and ranks must rise", r.Rank, ranks[i-1].Rank)
		}
		if r.Phase > Unseen || r.State > ProcVanished || r.Kind > WaitAny {
			return fmt.Errorf("rank %d has an unknown phase (%d), state (%d) or kind of call (%d)", r.Rank, r.Phase, r.State, r.Kind)
		}
	}
	return nil
}

// check keeps out sizes that a reader might allocate by.
func (c *Comm) check() error {
	if c.Size < 0 || c.Size > MaxRanks || c.RemoteSize < 0 || c.RemoteSize > MaxRanks {
		return fmt.Errorf("a communicator's sizes, %d and %d, are outside 0-%d", c.Size, c.RemoteSize, MaxRanks)
	}
	if c.Side > 1 {
		return errors.New("a communicator's side is neither 0 nor 1")
	}
	return nil
}

func checkChunks(chunks []Chunk) error {
	if len(chunks) > MaxChunks {
		return tooLarge("chunks of output", len(chunks), MaxChunks)
	}
	total := 0
	for i := range chunks {
		c := &chunks[i]
		if err := errors.Join(checkName("the launch key", c.Launch), checkRank(c.Rank)); err != nil {
			return err
		}
		if c.Stream != Stdout && c.Stream != Stderr {
			return fmt.Errorf("stream %d of rank %d is neither 1 (stdout) nor 2 (stderr)", c.Stream, c.Rank)
		}
		if c.Offset < 0 || c.Offset > 1<<62 {
			return fmt.Errorf("the offset %d of rank %d is outside 0 to 2^62", c.Offset, c.Rank)
		}
		total += len(c.Data)
	}
	if total > MaxOutputBytes {
		return tooLarge("bytes of output", total, MaxOutputBytes)
	}
	return nil
}
