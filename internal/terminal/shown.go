package terminal

import (
	"regexp"
	"strings"

	emulator "github.com/buildkite/terminal-to-html/v3"
)

var (
	// command matches what a terminal acts on and does not print.
	command = regexp.MustCompile(`[\r\x08\x07]|\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-~]|[78=>])`)
	// obeyed are the commands that colour a line or move within it. The emulator gets no
	// others: it would make links and images of some, and a job's text must stay text.
	obeyed = regexp.MustCompile(`^(?:[\r\x08]|\x1b\[(?:[0-9;]{0,40}m|[0-9]{0,3}[CDGK]))$`)
)

// Shown is one line of a job's output as a terminal would leave it, less its colours: a progress
// bar is in its last state. Bytes that are not UTF-8 are written as escapes, as by Line.
func Shown(line string) string {
	if !HasCommands(line) {
		return escape(line, "\t")
	}
	return play(line).AsPlainText()
}

// ShownHTML is Shown with its colours, as spans whose classes start with "term-". All else is escaped.
func ShownHTML(line string) string { return play(line).AsHTML() }

// ShownLines is Shown for each line of a text.
func ShownLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Shown(line)
	}
	return strings.Join(lines, "\n")
}

// HasCommands reports whether a line may hold more than a terminal prints.
func HasCommands(line string) bool { return strings.ContainsAny(line, "\r\b\a\x1b") }

// ColourAfter returns the codes that a text leaves in force for the next line.
func ColourAfter(text string) string {
	const mostCodes = 8
	var codes []string
	for _, code := range colourCode.FindAllString(text, -1) {
		if code == "\x1b[m" || code == "\x1b[0m" {
			codes = nil
		} else if strings.HasSuffix(code, "m") {
			codes = append(codes, code)
		}
	}
	return strings.Join(codes[max(0, len(codes)-mostCodes):], "")
}

func play(line string) *emulator.Screen {
	var safe []byte
	end := 0
	for _, at := range command.FindAllStringIndex(line, -1) {
		safe, end = append(safe, escape(line[end:at[0]], "\t")...), at[1]
		if code := line[at[0]:at[1]]; obeyed.MatchString(code) {
			safe = append(safe, code...)
		}
	}
	safe = append(safe, escape(line[end:], "\t")...)
	const spareColumns = 200                                                      // for the cursor to move into; the line itself never wraps
	screen, _ := emulator.NewScreen(emulator.WithSize(len(safe)+spareColumns, 1)) // fails only on a size below 1
	_, _ = screen.Write(safe)                                                     // never fails
	return screen
}
