package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":                     "",
		"n1":                   "n1",
		"n[1-3,7],login":       "n1 n2 n3 n7 login",
		"n[08-11]":             "n08 n09 n10 n11",
		"n[9-10]":              "n9 n10",
		"r[1-2]n[01-02].ib,gw": "r1n01.ib r1n02.ib r2n01.ib r2n02.ib gw",
	} {
		if hosts, err := Expand(list); err != nil || strings.Join(hosts, " ") != want {
			t.Errorf("Expand(%q) = %q, %v; want %s", list, hosts, err, want)
		}
	}
}

func TestExpandNamesTheFault(t *testing.T) {
	for list, cause := range map[string]string{
		"n[1-3":                    "not closed",
		"n1]":                      "cannot be part",
		"a b":                      "cannot be part",
		"a,,b":                     "empty",
		"n[]":                      "not a number",
		"n[3-1]":                   "rising range",
		"n[[1]]":                   "not a number",
		"n[0-9223372036854775807]": "more than",
		"a[1-1000]b[1-1000]":       "more than",
		strings.Repeat("n", 300):   "longer than",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Expand(%.30q): %v; want an error about %q", list, err, cause)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"n[1-3,7],login", "r[1-2]n[01-02].ib", "n[1", "[0-99999999999]", ",", "]["} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := Expand(list)
		if err != nil {
			return
		}
		if len(hosts) > maxNodes {
			t.Fatalf("%d hosts", len(hosts))
		}
		if again, err := Expand(strings.Join(hosts, ",")); err != nil || !slices.Equal(again, hosts) {
			t.Fatalf("the hosts of %q do not read back: %v", list, err)
		}
	})
}
