// Command rankwatch finds the rank that holds an MPI job up.
package main

import (
	"os"

	"github.com/rankwatch/rankwatch/cli"
)

func main() { os.Exit(cli.Main()) }
