package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
)

// namesHeader has the table of launchers, in the form that FOR_EACH reads.
func namesHeader() string {
	header := fmt.Sprintf("// collectors/identity/launchers.go says what these mean.\n#pragma once\n\n#define STEP_DAEMON %q\n", identity.StepDaemon)
	for _, name := range slices.Sorted(maps.Keys(identity.Lists())) {
		header += fmt.Sprintf("#define %s \"%s\\0\"\n", name, strings.Join(identity.Lists()[name], `\0`))
	}
	return header
}
