package main

import (
	_ "embed" // for the table
	"fmt"
	"strings"

	"github.com/rankwatch/rankwatch/internal/calls"
)

//go:embed torch.txt
var torchTable string

// torchHooks is read twice: by the assembler for the entry points, and by C for what each does.
func torchHooks() string {
	var out strings.Builder
	count := 0
	add := func(symbol, role, call, data, peer string) {
		fmt.Fprintf(&out, "HOOK(%d, %s, %s, %s, %s, %s)\n", count, symbol, role, strings.ToUpper(call), strings.ToUpper(data), strings.ToUpper(peer))
		count++
	}
	for line := range strings.Lines(torchTable) {
		switch row := strings.Fields(strings.ReplaceAll(line, " - ", " none ")); {
		case len(row) == 0 || row[0] == "#":
		case len(row) == 2:
			add(row[1], row[0], "0", "data_none", "peer_none")
		default:
			for _, backend := range []string{"Gloo", "NCCL"} {
				add(strings.Replace(row[3], "*", backend, 1), strings.ToLower(backend)+"_method", "call_"+row[0], "data_"+row[1], "peer_"+row[2])
			}
		}
	}
	return out.String()
}

// torchCalls names the indexes of PyTorch's calls.
func torchCalls() string {
	header := "#pragma once\n\nenum {\n"
	for index, call := range calls.All() {
		if call.Runtime == calls.Torch {
			header += fmt.Sprintf("\tCALL_%s = %d,\n", strings.ToUpper(call.Name), index)
		}
	}
	return header + "};\n"
}
