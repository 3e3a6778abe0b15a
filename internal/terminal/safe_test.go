package terminal

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestTextKeepsWhatCanBeRead(t *testing.T) {
	for text, want := range map[string]string{
		"step 1\tΔt = 0.1 日本\r\n":        "step 1\tΔt = 0.1 日本\n",
		"\x1b[1;31merror\x1b[0m":         "error",
		"\x1b]0;title\a\x1b[2J":          `\x1b]0;title\x07\x1b[2J`,
		"\x1b\x1b[m[2J":                  `\x1b[2J`,
		"fine\rforged\b\x00\xff\x9b":     `fine\x0dforged\x08\x00\xff\x9b`,
		"\u009b31m \u202egnp.exe \uFFFD": `\u009b31m \u202egnp.exe ` + "\uFFFD",
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNothingDrivesTheTerminal(t *testing.T) {
	piece := rapid.OneOf(rapid.SampledFrom([]string{"\x1b", "[", "m", "\r", "\n", "\xc2", "\x9b", "\u202e", "\x7f"}), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		if got := Line(text); !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("Line(%q) = %q", text, got)
		}

		text = strings.ToValidUTF8(text, "?")
		var printed strings.Builder
		var back string
		if err := JSON(&printed, text); err != nil || json.Unmarshal([]byte(printed.String()), &back) != nil || back != text {
			t.Fatalf("JSON(%q) = %q, %v", text, printed.String(), err)
		}
		if strings.ContainsFunc(strings.TrimSpace(printed.String()), unicode.IsControl) {
			t.Fatalf("JSON(%q) = %q", text, printed.String())
		}
	})
}

func TestRedrawFitsTheScreen(t *testing.T) {
	got := Screen{Width: 80, Height: 3}.Redraw("one\ntwo\nthree\n")
	if !strings.HasPrefix(got, "\x1b[H") || !strings.Contains(got, "two") || strings.Contains(got, "three") {
		t.Errorf("on a terminal: %q", got)
	}
	if got := (Screen{}).Redraw("one\n"); got != "one\n\n" {
		t.Errorf("in a pipe: %q", got)
	}
}

func TestParagraphBreaksBetweenWords(t *testing.T) {
	const text = "rank 3  waits in /a/path/longer/than/a/line for rank 4"
	for width, want := range map[int]string{
		0:  "rank 3 waits in /a/path/longer/than/a/line for rank 4\n",
		12: "rank 3\nwaits in\n/a/path/longer/than/a/line\nfor rank 4\n",
		13: "rank 3 waits\nin\n/a/path/longer/than/a/line\nfor rank 4\n",
	} {
		if got := (Screen{Width: width}).Paragraph(text); got != want {
			t.Errorf("at width %d: %q", width, got)
		}
	}
}

func TestShownIsWhatATerminalLeaves(t *testing.T) {
	for line, want := range map[string]string{
		"\r 17%|#   |\r100%|####|":                   "100%|####|",
		"downloading...\r\x1b[Kdone\r":               "done",
		"12345\b\bx\x1b[2Gy":                         "1y3x5",
		"\x1b[?25l\x1b[1;31mer\x1b[0mror\tΔt":        "error\tΔt",
		"caf\xe9 \x1b[32m\x00\u202e\x1b":             `caf\xe9 \x00\u202e\x1b`,
		"\x1b]8;;http://a/\x1b\\text\x1b]8;;\x1b\\":  "text",
		"a\x1b[9223372036854775807Cb\x1b[5A\x1b[2Jc": "abc",
	} {
		if got := Shown(line); got != want {
			t.Errorf("Shown(%q) = %q, want %q", line, got, want)
		}
	}
	if got, want := ShownHTML(ColourAfter("\x1b[32ma\x1b[0m\x1b[31mb")+"<b>"), `<span class="term-fg31">&lt;b&gt;</span>`; got != want {
		t.Errorf("a colour from the line before gives %s", got)
	}
}

func TestShownLinesStayText(t *testing.T) {
	ownTags := regexp.MustCompile(`<span class="[a-z0-9 -]*">|</span>`)
	piece := rapid.SampledFrom([]string{
		"\x1b", "[", "]", "_", "\\", "\a", "\r", "\b", "m", "C", "D", "G", "K", "31", "38;2;1;2;3", "999", ";", "<a>", "\xc2", "\x9b", "x", " ",
		"\x1b]1339;url=http://a/\a", "\x1b]1338;url=http://a/b.png\a", "\x1b]8;;http://a/\a", "\x1b_bk;t=1\a",
	})
	rapid.Check(t, func(t *rapid.T) {
		line := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		if got := Shown(line); !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("Shown(%q) = %q", line, got)
		}
		if got := ShownHTML(line); strings.ContainsAny(ownTags.ReplaceAllString(got, ""), "<>\x1b") {
			t.Fatalf("ShownHTML(%q) = %q", line, got)
		}
	})
}

func TestErasuresPastAnyScreenAreIgnored(t *testing.T) {
	wide := strings.Repeat("x", 2*widestScreen)
	if got := Shown(wide + "\x1b[2K\x1b[9Cy"); got != wide+"y" {
		t.Errorf("got %d characters", len(got))
	}
	if got := Shown(wide + "\r\x1b[2K\x1b[2Cy"); got != "  y" {
		t.Errorf("back at its start, got %q", got)
	}
}
