package main

import (
	"fmt"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
)

// namesHeader has package identity's lists, in the form that FOR_EACH reads.
func namesHeader() string {
	var out strings.Builder
	out.WriteString("#pragma once\n\n")
	define := func(name string, items []string) {
		fmt.Fprintf(&out, "#define %s \"%s\\0\"\n", name, strings.Join(items, `\0`))
	}
	define("RANK_VARIABLES", identity.RankVariables())
	define("MPIRUNS", identity.Mpiruns)
	define("DAEMONS", identity.Daemons)
	define("OTHER_LAUNCHERS", identity.OtherLaunchers)
	return out.String()
}
