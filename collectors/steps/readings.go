package steps

import (
	"bytes"
	"math"
	"slices"
)

const (
	maxUnnamed = 4 // in a line
	maxHeaders = 16
	// A number with no name that is this large is likelier a time stamp or a size.
	largestUnnamed = 1e9
)

// reading is a number that may be a counter.
type reading struct {
	key uint64 // the same in each line that it is printed in
	name
	value, total float64
}

// line is what a line says. Its readings are good until the next is read.
type line struct {
	shape             uint64 // its words, and where it has numbers
	readings          []reading
	troubled, closing bool
}

// reader reads lines.
type reader struct {
	tokens   []token
	readings []reading
	// headers has the name of a table's first column, by its number of columns.
	headers map[int]name
}

func (r *reader) read(text []byte) line {
	r.tokens, r.readings = tokenize(r.tokens[:0], text), r.readings[:0]
	var l line
	var all traits
	numbers := 0
	for i := range r.tokens {
		t := &r.tokens[i]
		l.shape, all, numbers = mix(l.shape, t.hash), all|t.word.traits, numbers+count(t.number)
	}
	l.troubled, l.closing = all&troubled != 0, all&closing != 0
	if h, known := r.headers[numbers]; known && numbers == len(r.tokens) {
		r.add(reading{key: uint64(numbers), name: h}, &r.tokens[0])
	} else {
		r.readNumbers(l, all)
		r.noteHeader(text)
	}
	l.readings = r.readings
	return l
}

// noteHeader remembers a line such as "Step Temp Press".
func (r *reader) noteHeader(text []byte) {
	if len(r.tokens) < 2 || r.tokens[0].word.trust < numbered || r.tokens[1].number {
		return
	}
	if r.headers == nil || len(r.headers) == maxHeaders {
		r.headers = map[int]name{}
	}
	r.headers[len(bytes.Fields(bytes.TrimLeft(text, "# ")))] = r.tokens[0].word.name
}

func (r *reader) token(i int) *token {
	if i < 0 || i >= len(r.tokens) {
		return &token{}
	}
	return &r.tokens[i]
}

func (r *reader) readNumbers(l line, all traits) {
	unnamedLeft := maxUnnamed
	for i := 0; i < len(r.tokens); i++ {
		t := &r.tokens[i]
		if !t.number {
			continue
		}
		before, after := r.token(i-1), r.token(i+1)
		found := reading{key: mix(before.hash, r.token(i-2).hash), name: before.word.name}
		if r.token(i-2).word.traits&qualifier != 0 && found.trust > unnamed {
			continue
		}
		if total, at := r.totalAfter(i); at > 0 {
			found.total, i = total, at
			if found.trust == unnamed {
				found.key, found.name = mix(before.hash, math.Float64bits(total)), name{numbered, "step"}
			}
		}
		switch {
		case l.troubled && found.trust < stepped, found.trust != timed && !t.whole && t.next != '%':
		case found.trust > unnamed:
			r.add(found, t)
		case before.word.traits&measure != 0 || after.word.traits&measure != 0:
		case t.next == '%':
			if all&share != 0 {
				r.add(reading{key: found.key, name: name{timed, "percent"}, total: 100}, t)
			}
		case t.next == 'i' && string(after.text) == "it": // a bar with no total
			r.add(reading{key: mix(found.key, after.hash), name: after.word.name}, t)
		case unnamedLeft > 0:
			unnamedLeft--
			r.add(reading{key: mix(l.shape, uint64(i)), name: name{unnamed, "step"}}, t)
		}
	}
}

// totalAfter reads the end of "7/100" or "7 of 100", and says where that is, or 0.
func (r *reader) totalAfter(i int) (total float64, at int) {
	switch {
	case string(r.token(i+1).text) == "of":
		at = i + 2
	case r.tokens[i].next == '/':
		at = i + 1
	default:
		return 0, 0
	}
	// A date has a third part.
	if t := r.token(at); !t.number || t.next == '/' || r.token(i-1).next == '/' && r.token(i-1).number || !(t.value() >= r.tokens[i].value()) {
		return 0, 0
	}
	return r.tokens[at].value(), at
}

func (r *reader) add(found reading, t *token) {
	found.value = t.value()
	repeated := slices.ContainsFunc(r.readings, func(other reading) bool { return other.key == found.key })
	if !math.IsNaN(found.value) && !repeated && (found.trust > unnamed || found.value < largestUnnamed) {
		r.readings = append(r.readings, found)
	}
}
