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
	MaxHosts = 1 << 18
	maxName  = 255
)

var errTooMany = fmt.Errorf("it names more than %d hosts", MaxHosts)

// Expand returns the hosts in the order written. An empty list has none.
func Expand(list string) ([]string, error) {
	var hosts []string
	for rest := list; rest != ""; {
		var item string
		item, rest = cutItem(rest)
		names, err := expandItem(item, MaxHosts-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("read the host list %.80q: %w", list, err)
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// cutItem cuts at the first comma that is outside brackets.
func cutItem(list string) (item, rest string) {
	inside := false
	for i, c := range list {
		switch {
		case c == '[' || c == ']':
			inside = c == '['
		case c == ',' && !inside:
			return list[:i], list[i+1:]
		}
	}
	return list, ""
}

func expandItem(item string, room int) ([]string, error) {
	if item == "" {
		return nil, errors.New("a name is empty")
	}
	names := []string{""}
	for item != "" {
		parts, rest, err := nextParts(item, room)
		if err != nil {
			return nil, err
		}
		if len(names)*len(parts) > room {
			return nil, errTooMany
		}
		if names, err = appendEach(names, parts); err != nil {
			return nil, err
		}
		item = rest
	}
	return names, nil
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
	text, _, _ := strings.Cut(item, "[")
	if strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == ']' }) {
		return nil, "", fmt.Errorf("%.40q cannot be part of a host's name", text)
	}
	return []string{text}, item[len(text):], nil
}

func appendEach(names, parts []string) ([]string, error) {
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
