// Package hostlist expands Slurm's short form for a list of hosts, such as
// "login1,rack[1-2]n[01-16,20]".
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits far above any machine, so that a short text cannot ask for all memory.
const (
	maxNodes = 1 << 18
	maxName  = 255
)

var errTooMany = fmt.Errorf("it names more than %d hosts", maxNodes)

// Expand returns the nodes in the order written. An empty list has none.
func Expand(list string) ([]string, error) {
	var nodes []string
	for rest := list; rest != ""; {
		names, after, err := nextItem(rest, maxNodes-len(nodes))
		if err != nil {
			return nil, fmt.Errorf("read the host list %.80q: %w", list, err)
		}
		nodes, rest = append(nodes, names...), strings.TrimPrefix(after, ",")
	}
	return nodes, nil
}

// nextItem reads up to the first comma that is outside brackets.
func nextItem(list string, room int) (names []string, rest string, err error) {
	if list[0] == ',' {
		return nil, "", errors.New("a name is empty")
	}
	for names, rest = []string{""}, list; rest != "" && rest[0] != ',' && err == nil; {
		var parts []string
		if parts, rest, err = nextParts(rest, room); err == nil {
			names, err = appendEach(names, parts, room)
		}
	}
	return names, rest, err
}

// nextParts reads either plain text or one pair of brackets.
func nextParts(item string, room int) (parts []string, rest string, err error) {
	if inside, ok := strings.CutPrefix(item, "["); ok {
		ranges, rest, closed := strings.Cut(inside, "]")
		if !closed {
			return nil, "", errors.New("a bracket is not closed")
		}
		parts, err = expandRanges(ranges, room)
		return parts, rest, err
	}
	text := item
	if end := strings.IndexAny(item, "[,"); end >= 0 {
		text = item[:end]
	}
	if strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == ']' }) {
		return nil, "", fmt.Errorf("%.40q cannot be part of a host's name", text)
	}
	return []string{text}, item[len(text):], nil
}

func appendEach(names, parts []string, room int) ([]string, error) {
	if len(names)*len(parts) > room {
		return nil, errTooMany
	}
	longer := make([]string, 0, len(names)*len(parts))
	for _, name := range names {
		for _, part := range parts {
			if len(name)+len(part) > maxName {
				return nil, fmt.Errorf("a name is longer than %d bytes", maxName)
			}
			longer = append(longer, name+part)
		}
	}
	return longer, nil
}

// expandRanges reads "01-16,20". A number is as wide as its range's first.
func expandRanges(ranges string, room int) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 63)
		last, errLast := strconv.ParseUint(to, 10, 63)
		if errFirst != nil || errLast != nil || last < first || len(from) > maxName {
			return nil, fmt.Errorf("%.40q is not a number or a rising range", span)
		}
		if last-first >= uint64(room-len(numbers)) {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}
