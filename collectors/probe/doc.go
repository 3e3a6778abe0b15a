// Package probe is everything that runs inside a rank, and the reader of what
// it records. The C library in c/ is preloaded into each process of a job. It
// does nothing unless EnvDir names the job's node-local folder.
//
// The first process with a rank variable claims the rank: it makes a page in
// that folder and starts a forwarder, whose relay copies the rank's output to where
// it was going and to the page's rings. A descendant that calls MPI_Init takes the
// page over. While nobody holds the folder's Lock, one forwarder starts
// `$RANKWATCH_BIN collect`.
//
// A collector takes the Lock, Lists and Opens pages, samples them with Info and
// Snapshot, copies their output, and removes each once its rank has gone. Pages
// are written by processes that may be stopped, killed or corrupt at any moment,
// so nothing in them is trusted. They hold no time: the collector supplies it.
//
// docs/contributing/probe.md has the formats.
package probe

import "github.com/rankwatch/rankwatch/collectors/probe/internal/layout"

//go:generate go run ./internal/generate c

// What a job's limits must leave, for it to be watched.
const (
	SpareTasks   = layout.SpareTasks
	CollectorMiB = layout.CollectorMiB
)

// The probe's own variables. It reads package identity's opt-out, and package
// endpoint's OutputVariable, too.
const (
	EnvDir = "RANKWATCH_DIR" // the job's node-local folder; made if missing
	EnvBin = "RANKWATCH_BIN" // absolute path of the rankwatch that collects
	// EnvDirOf is the raw id of the job that EnvDir is for. Any other that inherits
	// them takes a folder of its own.
	EnvDirOf = "RANKWATCH_DIR_OF"
)
