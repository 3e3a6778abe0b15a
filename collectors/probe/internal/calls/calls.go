// Package calls is the table of the MPI calls that the probe wraps. The wrappers
// are generated from it, and a page names a call by its index in it.
package calls

import (
	_ "embed" // for the table
	"slices"
	"strings"
	"sync"

	"github.com/rankwatch/rankwatch/collectors/wire"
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
			if shape.Before == beginCollective {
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
