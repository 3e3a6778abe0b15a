package terminal

import (
	"io"
	"os"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

// Screen is what is known of the place that text goes to. The zero value is a
// file or a pipe: no colour, and no limit on lines.
type Screen struct {
	Width, Height int // 0 unless it is a terminal
	Colour        bool
}

// Measure looks at w as it is now. It honours NO_COLOR and TERM=dumb.
func Measure(w io.Writer) Screen {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return Screen{}
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{}
	}
	return Screen{Width: width, Height: height, Colour: os.Getenv("NO_COLOR") == ""}
}

// Redraw returns text with the codes that put it in place of what the screen
// shows, cut to its height. Where that is no terminal, it follows a blank line.
func (s Screen) Redraw(text string) string {
	if s.Height == 0 {
		return text + "\n"
	}
	const home, noWrap, wrap, eraseLine, eraseBelow = "\x1b[H", "\x1b[?7l", "\x1b[?7h", "\x1b[K", "\x1b[J"
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	lines = lines[:min(len(lines), max(s.Height-1, 1))]
	return home + noWrap + strings.Join(lines, eraseLine+"\n") + eraseLine + "\n" + wrap + eraseBelow
}

// Colour is the parameters of an ANSI colour code. No meaning rests on it alone.
type Colour string

// The colours.
const (
	Bold    Colour = "1"
	Faint   Colour = "2"
	Red     Colour = "1;31"
	Green   Colour = "32"
	Yellow  Colour = "33"
	Blue    Colour = "34"
	Magenta Colour = "1;35"
	Cyan    Colour = "36"
	Alarm   Colour = "1;37;41"
)

// Paint colours text that is safe already, if the screen takes colour.
func (s Screen) Paint(c Colour, text string) string {
	if !s.Colour || c == "" || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Paragraph makes text safe, and on a terminal breaks it between words.
func (s Screen) Paragraph(text string) string {
	text = strings.Join(strings.Fields(Line(text)), " ")
	if s.Width > 0 {
		text = wordwrap.WrapString(text, uint(s.Width-1))
	}
	return text + "\n"
}
