// Package calls is the table of the calls in which ranks wait, with their traits.
// The probe's wrappers are generated from it, a page names a call by its index in
// it, and whoever decides something about a call asks it, and never reads the name.
package calls

import (
	"cmp"
	_ "embed" // for the table
	"slices"
	"strings"
	"sync"

	"github.com/rankwatch/rankwatch/internal/wire"
)

//go:embed calls.txt
var table string

// Call is one function of a runtime. calls.txt explains its traits.
type Call struct {
	Runtime   Runtime
	Name      string // such as "MPI_Bcast"
	Like      string // the name under which it matches other members' calls
	Arguments []string
	Large     bool // it also has a form Name_c
	Hot       bool // it may be called millions of times a second
	Rooted    bool // inside it, the root has other work than the rest

	OnFiles, Outsiders, Leaders, Locks, Leaves bool
	Shape
}

// All returns the table. Index 0 stands for no call.
var All = sync.OnceValue(func() []Call { return parse(table) })

var byName = sync.OnceValue(func() map[string]*Call {
	index := map[string]*Call{}
	for i, call := range All() {
		if index[call.Name] = &All()[i]; call.Large {
			index[call.Name+"_c"] = &All()[i]
		}
	}
	return index
})

// Named returns the empty call, of which nothing is certain, for a name that the
// table does not have. A large-count form gives the plain call.
func Named(name string) *Call { return cmp.Or(byName()[name], &All()[0]) }

func parse(table string) []Call {
	known := shapes()
	all := []Call{{}}
	var runtime Runtime
	var prefix string
	for line := range strings.Lines(table) {
		line, traits, _ := strings.Cut(line, "|")
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0] == "#" {
			continue
		}
		if fields[0] == "runtime" {
			runtime, prefix = Runtime(fields[1]), strings.Join(fields[2:], "")
			continue
		}
		name, forms, arguments := fields[0], fields[2], fields[3:]
		add := func(name, shape string, arguments []string) {
			if _, ok := known[shape]; !ok {
				panic("calls.txt: " + name + " has no shape " + shape)
			}
			call := Call{
				Runtime: runtime, Name: prefix + name, Like: prefix + name, Arguments: arguments, Shape: known[shape],
				Large: strings.Contains(forms, "c"), Hot: strings.Contains(forms, "h"),
				Rooted: slices.Contains(arguments, "root") && known[shape].Starts == wire.NoKind,
			}
			if runtime == Torch && call.Kind != wire.Init && call.Kind != wire.WaitAll {
				call.Starts = call.Kind // each has a Work behind it, whether or not its caller waits
			}
			call.setTraits(traits, prefix)
			all = append(all, call)
		}
		add(name, fields[1], arguments)

		shape := known[fields[1]]
		started := slices.DeleteFunc(slices.Clone(arguments), func(a string) bool { return a == "status" })
		if strings.Contains(forms, "i") {
			add("I"+strings.ToLower(name), shape.nonBlocking, slices.Concat(started, []string{"request"}))
		}
		if strings.Contains(forms, "p") {
			if shape.Ordered() {
				started = append(started, "_") // its MPI_Info
			}
			add(name+"_init", shape.persistent, slices.Concat(started, []string{"request"}))
		}
	}
	return all
}

func (c *Call) setTraits(traits, prefix string) {
	flags := map[string]*bool{"files": &c.OnFiles, "outsiders": &c.Outsiders, "leaders": &c.Leaders, "locks": &c.Locks, "leaves": &c.Leaves}
	for trait := range strings.FieldsSeq(traits) {
		if other, ok := strings.CutPrefix(trait, "like="); ok {
			c.Like = prefix + other
		} else if flag := flags[trait]; flag != nil {
			*flag = true
		} else {
			panic("calls.txt: " + c.Name + " has no trait " + trait)
		}
	}
}

// NamesRequests reports whether the call waits for or tests requests.
func (c *Call) NamesRequests() bool {
	return c.Starts == wire.NoKind && slices.Contains(c.Arguments, "request") && c.Kind != wire.Local
}

// Blocks reports whether the call returns only once its operations have ended.
func (c *Call) Blocks() bool {
	return c.Kind != wire.NoKind && c.Kind != wire.Local && !c.Polls && !c.MayReturnAtOnce
}

// Layered reports whether a library makes the call out of other MPI calls, under
// their public names.
func (c *Call) Layered() bool { return c.Kind == wire.Init || c.OnFiles }
