package terminal

import (
	"regexp"
	"strconv"
	"strings"

	emulator "github.com/buildkite/terminal-to-html/v3"
)

var (
	// command matches what a terminal acts on and does not print.
	command = regexp.MustCompile(`[\r\x08\x07]|\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-~]|[78=>])`)
	// Of those, the emulator gets only these. It would make links and images of others, and a job's text must stay text.
	colours = regexp.MustCompile(`^\x1b\[[0-9;]{0,40}m$`)
	moves   = regexp.MustCompile(`^\x1b\[([0-9]{0,3})([CDGK])$`)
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

// widestScreen is the column past which moves and erasures are ignored: each costs as much as the line is long.
const widestScreen = 1000

func play(line string) *emulator.Screen {
	var safe []byte
	end, column, widest := 0, 0, 0 // the cursor is no further right than column
	for _, at := range command.FindAllStringIndex(line, -1) {
		text, code := escape(line[end:at[0]], "\t"), line[at[0]:at[1]]
		safe, end, column = append(safe, text...), at[1], column+len(text)
		widest = max(widest, column)
		switch move := moves.FindStringSubmatch(code); {
		case code == "\r":
			column = 0
		case code == "\b", colours.MatchString(code):
		case move != nil && move[2] == "G":
			column, _ = strconv.Atoi(move[1]) // or 0, for none
		case move == nil || column > widestScreen && move[2] != "D":
			continue
		case move[2] == "C":
			by, _ := strconv.Atoi(move[1]) // likewise
			column += max(by, 1)
		}
		safe = append(safe, code...)
	}
	rest := escape(line[end:], "\t")
	// It is wide enough for the line never to wrap.
	screen, _ := emulator.NewScreen(emulator.WithSize(max(widest, column+len(rest))+1, 1)) // fails only on a size below 1
	_, _ = screen.Write(append(safe, rest...))                                             // never fails
	return screen
}
