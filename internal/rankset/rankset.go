// Package rankset is a set of ranks, written as ranges: "0-63,96".
package rankset

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Set holds ranks as sorted ranges that neither touch nor overlap. The zero
// value is the empty set. In JSON it is a string. Copies share storage, so add
// only to a set that has not been handed on.
type Set struct{ spans []span }

type span struct{ first, last int32 }

// Of returns the set of the given ranks, in any order.
func Of(ranks ...int32) Set {
	// Ranks mostly come in runs, rising or falling, which leaves little to sort.
	var runs []span
	for _, r := range ranks {
		if n := len(runs); n > 0 && r >= runs[n-1].first-1 && r-1 <= runs[n-1].last {
			runs[n-1] = span{min(r, runs[n-1].first), max(r, runs[n-1].last)}
		} else {
			runs = append(runs, span{r, r})
		}
	}
	return normalized(runs)
}

// Range returns the ranks from first to last, both included.
func Range(first, last int32) Set {
	if last < first {
		return Set{}
	}
	return Set{[]span{{first, last}}}
}

// Parse reads ranges such as "0-63,96". The empty string is the empty set.
func Parse(text string) (Set, error) {
	if strings.TrimSpace(text) == "" {
		return Set{}, nil
	}
	var spans []span
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
		if errFirst != nil || errLast != nil || last < first {
			return Set{}, fmt.Errorf("%q is neither a rank nor a rising range such as 0-63", part)
		}
		spans = append(spans, span{int32(first), int32(last)})
	}
	return normalized(spans), nil
}

func normalized(spans []span) Set {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	merged := spans[:0]
	for _, sp := range spans {
		if n := len(merged); n > 0 && sp.first-1 <= merged[n-1].last {
			merged[n-1].last = max(merged[n-1].last, sp.last)
		} else {
			merged = append(merged, sp)
		}
	}
	return Set{merged}
}

// Add puts a rank in the set. Adding in rising order takes constant time.
func (s *Set) Add(rank int32) { s.AddRange(rank, rank) }

// AddRange is Add for the ranks from first up to last, which is no lower.
func (s *Set) AddRange(first, last int32) {
	n := len(s.spans)
	switch {
	case n == 0 || first-1 > s.spans[n-1].last:
		s.spans = append(s.spans, span{first, last})
	case first-1 == s.spans[n-1].last:
		s.spans[n-1].last = last
	case first < last || !s.Has(first):
		*s = s.Union(Range(first, last))
	}
}

// Union returns the ranks that are in either set.
func (s Set) Union(other Set) Set { return normalized(slices.Concat(s.spans, other.spans)) }

// Minus returns the ranks of s that are not in other.
func (s Set) Minus(other Set) Set {
	var out Set
	holes := other.spans
	for _, sp := range s.spans {
		for len(holes) > 0 && holes[0].last < sp.first {
			holes = holes[1:]
		}
		next := int64(sp.first)
		for _, hole := range holes {
			if hole.first > sp.last {
				break
			}
			if int64(hole.first) > next {
				out.spans = append(out.spans, span{int32(next), hole.first - 1})
			}
			next = int64(hole.last) + 1
		}
		if next <= int64(sp.last) {
			out.spans = append(out.spans, span{int32(next), sp.last})
		}
	}
	return out
}

// Intersect returns the ranks that are in both sets.
func (s Set) Intersect(other Set) Set { return s.Minus(s.Minus(other)) }

// Has reports whether the rank is in the set.
func (s Set) Has(rank int32) bool {
	i, _ := slices.BinarySearchFunc(s.spans, rank, func(sp span, r int32) int { return cmp.Compare(sp.last, r) })
	return i < len(s.spans) && s.spans[i].first <= rank
}

// Len is the number of ranks.
func (s Set) Len() int {
	n := 0
	for _, sp := range s.spans {
		n += int(sp.last-sp.first) + 1
	}
	return n
}

// Empty reports whether the set has no ranks.
func (s Set) Empty() bool { return len(s.spans) == 0 }

// Equal reports whether both sets hold the same ranks.
func (s Set) Equal(other Set) bool { return slices.Equal(s.spans, other.spans) }

// First is the lowest rank, or -1 for the empty set.
func (s Set) First() int32 {
	if s.Empty() {
		return -1
	}
	return s.spans[0].first
}

// All yields the ranks in rising order.
func (s Set) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, sp := range s.spans {
			for r := int64(sp.first); r <= int64(sp.last); r++ {
				if !yield(int32(r)) {
					return
				}
			}
		}
	}
}

// Ranges yields the first and the last rank of each range, in rising order.
func (s Set) Ranges() iter.Seq2[int32, int32] {
	return func(yield func(first, last int32) bool) {
		for _, sp := range s.spans {
			if !yield(sp.first, sp.last) {
				return
			}
		}
	}
}

func (s Set) String() string {
	var b []byte
	for i, sp := range s.spans {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, int64(sp.first), 10)
		if sp.last > sp.first {
			b = strconv.AppendInt(append(b, '-'), int64(sp.last), 10)
		}
	}
	return string(b)
}

// Brief is String for a sentence: after the given number of ranges it only
// counts the rest.
func (s Set) Brief(ranges int) string {
	if len(s.spans) <= ranges {
		return s.String()
	}
	return fmt.Sprintf("%s and %d more", Set{s.spans[:ranges]}, Set{s.spans[ranges:]}.Len())
}

// Named is Brief after its noun: "rank 2" or "ranks 0-1,3".
func (s Set) Named(ranges int) string {
	if s.Len() == 1 {
		return "rank " + s.String()
	}
	return "ranks " + s.Brief(ranges)
}

// MarshalText writes the set as ranges.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads ranges.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// Scan reads a set from a text column.
func (s *Set) Scan(column any) error {
	text, _ := column.(string) // NULL is the empty set
	return s.UnmarshalText([]byte(text))
}
