package main

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func layoutHeader() string {
	var out strings.Builder
	out.WriteString("// internal/layout/layout.go says what the fields mean.\n#pragma once\n\n")
	fmt.Fprintf(&out, "#define MAGIC %#xULL\n#define UNSIZED (%dLL)\n\nenum {\n", layout.Magic, int64(layout.Unsized))
	for _, constant := range []struct {
		name  string
		value int
	}{
		{"MAX_THREADS", layout.MaxThreads}, {"MAX_COMMS", layout.MaxComms},
		{"MAX_REQUESTS", layout.MaxRequests}, {"MAX_TRAFFIC", layout.MaxTraffic},
		{"LARGE_COMMS", layout.LargeComms}, {"LARGE_REQUESTS", layout.LargeRequests}, {"LARGE_TRAFFIC", layout.LargeTraffic},
		{"LARGE_OFFSET", layout.LargeOffset}, {"LARGE_FITS", layout.LargeFits}, {"LARGE_IN_USE", layout.LargeInUse},
		{"FULL_COMMS", layout.FullComms}, {"FULL_REQUESTS", layout.FullRequests}, {"FULL_TRAFFIC", layout.FullTraffic},
		{"REACH_OUTSIDE", int(wire.Outside)}, {"REACH_SPAWNED", int(wire.Spawned)},
		{"RECENT_STEPS", layout.RecentSteps},
		{"TEXT_OFFSET", layout.TextOffset}, {"MAX_TEXT", layout.MaxText},
		{"RING_OFFSET", layout.RingOffset}, {"RING_SIZE", layout.RingSize},
		{"CODE_OFFSET", layout.CodeOffset}, {"KEPT_OUTPUT", layout.KeptOutput},
		{"CAUSE_EXIT", layout.CauseExit}, {"CAUSE_ABORT", layout.CauseAbort}, {"CAUSE_ERROR", layout.CauseError},
		{"CAUSE_DEATH", layout.CauseDeath}, {"CAUSE_MEMORY", layout.CauseMemory}, {"CAUSE_SIGNAL", layout.CauseSignal},
		{"RING_OFF", layout.RingOff}, {"RING_OPEN", layout.RingOpen}, {"RING_CLOSED", layout.RingClosed},
		{"CUT_COMMS", layout.CutComms}, {"CUT_PENDING", layout.CutPending},
		{"CUT_TRAFFIC", layout.CutTraffic}, {"CUT_THREADS", layout.CutThreads},
		{"EXIT_STATUS", layout.ExitStatus}, {"EXIT_SIGNAL", layout.ExitSignal}, {"EXIT_UNKNOWN", layout.ExitUnknown},
		{"REQUEST_FREE", layout.RequestFree}, {"REQUEST_INACTIVE", layout.RequestInactive},
		{"REQUEST_ACTIVE", layout.RequestActive}, {"REQUEST_CANCELLED", layout.RequestCancelled},
		{"DISOWNED_DAEMON", layout.DisownedDaemon}, {"DISOWNED_WITHDRAWN", layout.DisownedWithdrawn},
		{"ROUTE_NONE", layout.RouteNone}, {"ROUTE_RELAYED", layout.RouteRelayed}, {"ROUTE_FILE", layout.RouteFile},
		{"ROUTE_SHARED_FILE", layout.RouteSharedFile}, {"ROUTE_UNREAD_FILE", layout.RouteUnreadFile},
		{"ROUTE_DEVICE", layout.RouteDevice}, {"ROUTE_TERMINAL", layout.RouteTerminal},
		{"ROUTE_TAPPED", layout.RouteTapped}, {"TRACEBACK_OFFSET", layout.TracebackOffset},
		{"BACKEND_GLOO", layout.BackendGloo}, {"BACKEND_NCCL", layout.BackendNCCL},
		{"UNSEEN_CONTAINER", layout.UnseenContainer}, {"UNSEEN_LIBC", layout.UnseenLibc},
		{"ESCAPE_ERRORS", layout.EscapeErrors}, {"ESCAPE_REVOKE", layout.EscapeRevoke}, {"ESCAPE_CALLBACK", layout.EscapeCallback},
		{"SPARE_TASKS", layout.SpareTasks}, {"COLLECTOR_MIB", layout.CollectorMiB},
		{"PHASE_BEFORE_INIT", int(wire.BeforeInit)}, {"PHASE_INITIALIZING", int(wire.Initializing)},
		{"PHASE_ACTIVE", int(wire.Active)}, {"PHASE_FINALIZING", int(wire.Finalizing)},
		{"PHASE_FINALIZED", int(wire.Finalized)}, {"PHASE_UNSEEN", int(wire.Unseen)},
		{"WORLD", int(wire.World)}, {"ANY", int(wire.Any)}, {"NONE", int(wire.None)},
	} {
		fmt.Fprintf(&out, "\t%s = %d,\n", constant.name, constant.value)
	}
	out.WriteString("};\n")
	written := map[reflect.Type]bool{}
	writeStruct(&out, reflect.TypeFor[layout.Page](), written)
	writeStruct(&out, reflect.TypeFor[layout.Large](), written)
	out.WriteString("_Static_assert(sizeof(struct page) <= TEXT_OFFSET, \"the texts follow the page\");\n")
	return out.String()
}

// writeStruct declares a struct, after those that it contains.
func writeStruct(out *strings.Builder, record reflect.Type, written map[reflect.Type]bool) {
	if written[record] {
		return
	}
	written[record] = true
	var fields strings.Builder
	for field := range record.Fields() {
		element, bounds := field.Type, ""
		if element.Kind() == reflect.Array {
			element, bounds = element.Elem(), fmt.Sprintf("[%d]", element.Len())
		}
		typeName := element.Name() + "_t"
		if element.Kind() == reflect.Uint8 {
			typeName = "char"
		}
		if element.Kind() == reflect.Struct {
			writeStruct(out, element, written)
			typeName = "struct " + snakeCase(element.Name())
		}
		fmt.Fprintf(&fields, "\t%s %s%s;\n", typeName, snakeCase(field.Name), bounds)
	}
	name := "struct " + snakeCase(record.Name())
	fmt.Fprintf(out, "\n%s {\n%s};\n", name, fields.String())
	fmt.Fprintf(out, "_Static_assert(sizeof(%s) == %d, \"as in Go\");\n", name, record.Size())
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

func snakeCase(name string) string {
	return strings.ToLower(wordBoundary.ReplaceAllString(name, "${1}_$2"))
}

// namesHeader has the table of launchers, in the form that FOR_EACH reads.
func namesHeader() string {
	header := fmt.Sprintf("// collectors/identity/launchers.go says what these mean.\n#pragma once\n\n#define STEP_DAEMON %q\n", identity.StepDaemon)
	for _, name := range slices.Sorted(maps.Keys(identity.Lists())) {
		header += fmt.Sprintf("#define %s \"%s\\0\"\n", name, strings.Join(identity.Lists()[name], `\0`))
	}
	return header
}
