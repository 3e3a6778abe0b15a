package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Table lines rows up in columns, with every cell made safe. The first row is
// the heading. paint, unless nil, may wrap a cell of another row in colour.
func Table(rows [][]string, paint func(column int, cell string) string) string {
	var widths []int
	for _, row := range rows {
		for column, cell := range row {
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], utf8.RuneCountInString(Line(cell)))
		}
	}
	var table strings.Builder
	for i, row := range rows {
		var line strings.Builder
		for column, cell := range row {
			cell = Line(cell)
			padding := strings.Repeat(" ", widths[column]-utf8.RuneCountInString(cell)+2)
			if paint != nil && i > 0 {
				cell = paint(column, cell)
			}
			line.WriteString(cell + padding)
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return table.String()
}

// Shorten cuts text to at most limit characters, and marks the cut. It counts
// characters and not columns, so that it also keeps text within a service's limit.
func Shorten(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:max(limit-1, 0)]) + "…"
}

// JSON prints a value as indented JSON. The encoder escapes only the lower
// control characters, so the others are escaped here; the value is the same.
func JSON(w io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("write JSON: %w", err)
	}
	var safe strings.Builder
	for _, r := range string(text) {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(w, safe.String())
	return err
}
