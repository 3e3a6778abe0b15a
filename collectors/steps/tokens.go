package steps

import (
	"bytes"
	"math"
	"strconv"
)

const (
	maxTokens = 48
	// largestValue is the last that a float64 counts up to by ones.
	largestValue = 1 << 53
)

// token is a word or a number. What lies between them is passed over.
type token struct {
	text   []byte
	hash   uint64 // of a word in lower case; 0 for any number
	word   word
	number bool
	whole  bool
	// compound is set for a time of day, a date or a version.
	compound bool
	next     byte // what follows it
}

// value is NaN for a number that cannot be a count.
func (t *token) value() float64 {
	value, err := strconv.ParseFloat(string(bytes.ReplaceAll(t.text, []byte(","), nil)), 64)
	if err != nil || t.compound || !(value >= 0 && value < largestValue) {
		return math.NaN()
	}
	return value
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

// scanner is a line, which ends in as many NULs as are asked for.
type scanner []byte

func (s scanner) at(i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func (s scanner) skip(i int, is func(byte) bool) int {
	for is(s.at(i)) {
		i++
	}
	return i
}

func tokenize(tokens []token, line scanner) []token {
	for i := 0; i < len(line) && len(tokens) < maxTokens; {
		var t token
		start, c := i, line[i]
		switch {
		case c == '\x1b': // a colour
			i = line.skip(i+2, func(c byte) bool { return isDigit(c) || c == ';' }) + 1
			continue
		case c == '|' && line.at(i-1) == '%': // a bar, which may be drawn with digits
			i = line.skip(i+1, func(c byte) bool { return c != '|' && c != 0 }) + 1
			continue
		case isLetter(c):
			i = line.skip(i, isLetter)
			t = wordToken(line[start:i])
		case isDigit(c) || c == '-' && isDigit(line.at(i+1)) && !isLetter(line.at(i-1)):
			t, i = line.number(i, len(tokens) > 0 && tokens[len(tokens)-1].word.trust > unnamed)
		default:
			i++
			continue
		}
		t.text, t.next = line[start:i], line.at(i)
		tokens = append(tokens, t)
	}
	return tokens
}

func wordToken(text []byte) token {
	var lower [16]byte
	var t token
	for i, c := range text {
		t.hash = mix(t.hash, uint64(c|0x20))
		lower[min(i, len(lower)-1)] = c | 0x20
	}
	if t.word = words()[string(lower[:min(len(text), len(lower))])]; t.word.traits&notANumber != 0 {
		return token{number: true, compound: true}
	}
	return t
}

// number returns the one that starts at i, and its end. Only after a name may it have commas.
func (s scanner) number(i int, named bool) (token, int) {
	t := token{number: true, whole: true}
	i = s.skip(i+1, isDigit)
	for named && s.at(i) == ',' && s.skip(i+1, isDigit) == i+4 {
		i += 4
	}
	if s.at(i) == '.' && isDigit(s.at(i+1)) {
		i, t.whole = s.skip(i+1, isDigit), false
	}
	if digits := i + 1 + count(s.at(i+1) == '-' || s.at(i+1) == '+'); s.at(i)|0x20 == 'e' && isDigit(s.at(digits)) {
		i, t.whole = s.skip(digits, isDigit), false
	}
	for (s.at(i) == ':' || s.at(i) == '.' || s.at(i) == '-' && t.whole) && isDigit(s.at(i+1)) {
		i, t.compound = s.skip(i+1, isDigit), true
	}
	return t, i
}

func mix(hash, value uint64) uint64 {
	const prime = 1099511628211 // FNV's
	return (hash ^ (value + 1)) * prime
}
