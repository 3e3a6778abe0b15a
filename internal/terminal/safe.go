// Package terminal prints what the server knows for a person at a terminal. Job
// names and output are untrusted, so nothing in them may reach it as a command.
package terminal

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var colourCode = regexp.MustCompile("\x1b\\[[0-9;:]*[mK]")

// Line makes text safe to print on one line. Colour codes are dropped; other
// control characters, and bytes that are not UTF-8, are written as escapes.
func Line(text string) string { return escape(text, "") }

// Text is Line for text that keeps its line breaks and tabs.
func Text(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escape(text, keep string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	text = colourCode.ReplaceAllString(text, "")
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case strings.ContainsRune(keep, r):
			safe.WriteRune(r)
		case size == 1 && (r == utf8.RuneError || unicode.IsControl(r)):
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&safe, `\u%04x`, r)
		default:
			safe.WriteRune(r)
		}
		text = text[size:]
	}
	return safe.String()
}
