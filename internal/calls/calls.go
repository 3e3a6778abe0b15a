// Package calls is the table of the MPI calls that the probe wraps. The wrappers
// are generated from it, a page names a call by its index in it, and a proof
// takes from it whom each call needs.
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

// Call is one MPI function.
type Call struct {
	Name      string // such as "MPI_Bcast"
	Arguments []string
	Large     bool // it also has a form Name_c
	Hot       bool // it may be called millions of times a second
	Shape
}

// All returns the table. Index 0 stands for no call.
var All = sync.OnceValue(parse)

var byName = sync.OnceValue(func() map[string]*Call {
	index := map[string]*Call{}
	for i := range All()[1:] {
		index[All()[i+1].Name] = &All()[i+1]
	}
	return index
})

// Named returns the empty call, of which nothing is certain, for a name that the
// table does not have.
func Named(name string) *Call { return cmp.Or(byName()[name], &All()[0]) }

func parse() []Call {
	known := shapes()
	all := []Call{{}}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0] == "#" {
			continue
		}
		name, forms, arguments := fields[0], fields[2], fields[3:]
		add := func(name, shape string, arguments []string) {
			if _, ok := known[shape]; !ok {
				panic("calls.txt: " + name + " has no shape " + shape)
			}
			all = append(all, Call{
				Name: "MPI_" + name, Arguments: arguments, Shape: known[shape],
				Large: strings.Contains(forms, "c"), Hot: strings.Contains(forms, "h"),
			})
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
func (c *Call) Layered() bool { return c.Kind == wire.Init || strings.HasPrefix(c.Name, "MPI_File_") }
