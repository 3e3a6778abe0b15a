package rankset_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankwatch/rankwatch/internal/rankset"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{"": "", "0-63,96": "0-63,96", " 5, 1 - 3,4 ": "1-5", "2147483647,0": "0,2147483647"} {
		if set, err := rankset.Parse(text); err != nil || set.String() != want {
			t.Errorf("%q gave %q, %v; want %q", text, set, err, want)
		}
	}
	for _, text := range []string{"3-1", "-1", "1,,2", "a", "1-2-3", "2147483648"} {
		if set, err := rankset.Parse(text); err == nil {
			t.Errorf("%q gave %q, want an error", text, set)
		}
	}
}

func TestBrief(t *testing.T) {
	if got := rankset.Of(0, 1, 3, 5, 6, 9).Brief(2); got != "0-1,3 and 3 more" {
		t.Errorf("got %q", got)
	}
}

func TestSetsAgreeWithLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOf(rapid.Int32Range(0, 30))
		as, bs := list.Draw(t, "a"), list.Draw(t, "b")
		var a rankset.Set
		for _, r := range as {
			a.Add(r)
		}
		b := rankset.Of(bs...)
		var union, minus, both []int32
		for r := range int32(31) {
			inA, inB := slices.Contains(as, r), slices.Contains(bs, r)
			if a.Has(r) != inA {
				t.Fatalf("Has(%d) is wrong for %v", r, a)
			}
			if inA || inB {
				union = append(union, r)
			}
			if inA && inB {
				both = append(both, r)
			}
			if inA && !inB {
				minus = append(minus, r)
			}
		}
		if got := a.Union(b); !slices.Equal(slices.Collect(got.All()), union) || got.Len() != len(union) {
			t.Fatalf("the union is %v, want %v", got, union)
		}
		if got := a.Intersect(b); !got.Equal(rankset.Of(both...)) {
			t.Fatalf("the intersection is %v, want %v", got, both)
		}
		if got := a.Minus(b); !got.Equal(rankset.Of(minus...)) {
			t.Fatalf("the difference is %v, want %v", got, minus)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("0-63,96")
	f.Add("0-2147483647,5")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := rankset.Parse(text)
		if err != nil {
			return
		}
		if again, err := rankset.Parse(set.String()); err != nil || !again.Equal(set) || !set.Minus(again).Empty() {
			t.Errorf("%q became %q and then %q, %v", text, set, again, err)
		}
	})
}
