package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// body is the one shape of every wrapper.
const body = `
INLINE int {{.Symbol}}(function real, word site, word frame, bool public{{range .Names}}, word {{.}}{{end}})
{
{{- with .Always}}
	{{.}}
{{- end}}
{{- if .Before}}
	enum { call = {{.Index}} };
	struct thread *thread = enter(call, site, frame, public);
	if (unlikely(!thread))
		return real({{.List}});
	{{.Before}}
	int error = real({{.List}});
	leave(thread, {{if .MayPoll}}polls{{else}}{{.Polls}}{{end}});
	if (unlikely(error))
		return {{if .MovesMessages}}lose_track(error){{else if .Ordered}}fail_collective(thread, error){{else}}error{{end}};
{{- with .After}}
	{{.}}
{{- end}}
	return 0;
{{- else}}
	(void)site, (void)frame, (void)public;
	return real({{.List}});
{{- end}}
}
{{- if .Again.Finish}}

APART int last_{{.Symbol}}(struct thread *thread{{range .Names}}, word {{.}} UNUSED{{end}})
{
	struct wait wait = find_polled(thread);
	end_test(thread, {{.Index}}, wait, {{.Again.Finish}});
	return 0;
}

INLINE int {{.Symbol}}_again(function real, word site, word frame, struct thread *thread{{range .Names}}, word {{.}}{{end}})
{
	struct statuses own;
	status = statuses_for((struct wait){.flags = local.polled.flags}, status, {{.Again.Statuses}}, &own);
	note_site(thread, {{.Index}}, site, frame);
	KEEP({{.List}});
	begin_poll(thread, {{.Index}});
	int error = real({{.List}});
	leave(thread, true);
	if (unlikely(error))
		return lose_track(error);
{{- range $i, $name := .Names}}
	{{$name}} = kept[{{$i}}];
{{- end}}
	if (unlikely({{.Again.Completed}}))
		return last_{{.Symbol}}(thread, {{.List}});
	thread->polls++;
	return 0;
}
EXPORT_TEST_AS({{.Symbol}}, true, {{.Symbol}}, {{.Again.Requests}}, ({{.Parameters}}), {{.List}})
EXPORT_TEST_AS(P{{.Symbol}}, false, {{.Symbol}}, {{.Again.Requests}}, ({{.Parameters}}), {{.List}})
{{- else}}
EXPORT_AS({{.Symbol}}, true, {{.Symbol}}, {{if .Hot}}flatten{{else}}cold{{end}}, ({{.Parameters}}){{range .Names}}, {{.}}{{end}})
EXPORT_AS(P{{.Symbol}}, false, {{.Symbol}}, {{if .Hot}}flatten{{else}}cold{{end}}, ({{.Parameters}}){{range .Names}}, {{.}}{{end}})
{{- end}}
`

type wrapper struct {
	calls.Call
	Symbol string
	Index  int
	Names  []string
}

func (w wrapper) List() string { return strings.Join(w.Names, ", ") }

func (w wrapper) Parameters() string {
	if len(w.Names) == 0 {
		return "void"
	}
	return "word " + strings.Join(w.Names, ", word ")
}

// MovesMessages reports whether an error leaves the counts in doubt.
func (w wrapper) MovesMessages() bool {
	return slices.Contains([]wire.Kind{wire.Send, wire.Receive, wire.WaitAll, wire.WaitAny}, w.Kind) || w.Starts == wire.Receive
}

func wrappers() string {
	var out strings.Builder
	out.WriteString("#include \"wrapper.h\"\n")
	shape := template.Must(template.New("body").Parse(body))
	for index, call := range calls.All() {
		for _, large := range []bool{false, true} {
			if call.Runtime != calls.MPI || large && !call.Large {
				continue
			}
			if err := shape.Execute(&out, newWrapper(index, call, large)); err != nil {
				panic(err)
			}
		}
	}
	out.WriteString("\nbool is_layered(int call)\n{\n\tswitch (call) {\n")
	for index, call := range calls.All() {
		if call.Layered() {
			fmt.Fprintf(&out, "\tcase %d:\n", index)
		}
	}
	out.WriteString("\t\treturn true;\n\t}\n\treturn false;\n}\n")
	return out.String()
}

func newWrapper(index int, call calls.Call, large bool) wrapper {
	w := wrapper{Call: call, Symbol: call.Name, Index: index}
	if large {
		w.Symbol += "_c"
	}
	for i, argument := range call.Arguments {
		if argument == "_" {
			argument = fmt.Sprint("a", i)
		}
		w.Names = append(w.Names, argument)
	}
	for _, statements := range []*string{&w.Always, &w.Before, &w.After, &w.Again.Requests, &w.Again.Statuses, &w.Again.Completed, &w.Again.Finish} {
		expanded := os.Expand(*statements, func(name string) string { return operand(call, name, large) })
		*statements = strings.ReplaceAll(expanded, "; ", ";\n\t")
	}
	return w
}

// operand is the C expression for $name in a shape: an argument as its proper
// type, or what stands in for it in a call that has none.
func operand(call calls.Call, name string, large bool) string {
	has := func(argument string) bool { return slices.Contains(call.Arguments, argument) }
	if plain, second := strings.CutSuffix(name, "2"); second && !has(name) {
		name = plain
	}
	switch {
	case name == "width" && large: // of the counts in an array
		return "sizeof(int64_t)"
	case name == "width":
		return "sizeof(int)"
	case name == "comm" && has("file"):
		return "file_key(file)"
	case name == "comm":
		return "key_of(comm)"
	case !has(name) && (name == "count" || name == "flag"):
		return "1"
	case !has(name):
		return "NONE"
	case name == "flag":
		return "(*(int *)flag != 0)"
	case name == "target":
		return "peer_of(target)"
	case strings.HasPrefix(name, "type"), large && strings.HasPrefix(name, "count"):
		return name
	}
	return "(int)" + name
}

// fortranNames lists the symbols of mpif.h and `use mpi`, then of `use mpi_f08`.
func fortranNames() string {
	var out strings.Builder
	for _, call := range calls.All() {
		if call.Runtime != calls.MPI || call.Before == "" && !call.Registers && call.Name != "MPI_Abort" {
			continue
		}
		suffixes := []string{"_", "_f08_", "_f08ts_"}
		if call.Large {
			suffixes = append(suffixes, "_f08_large_", "_f08ts_large_")
		}
		out.WriteString("fortran")
		for _, suffix := range suffixes {
			out.WriteString(" " + strings.ToLower(call.Name) + suffix)
		}
		out.WriteString("\n")
	}
	return out.String()
}
