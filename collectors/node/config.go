package node

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/collectors/spool"
)

// VarSpool names a folder on the node for what the server cannot take yet.
const VarSpool = "RANKWATCH_SPOOL"

const frameInterval = time.Second // unless the server asks for more

// Config says which job a collector serves.
type Config struct {
	Dir   string // the job's folder on this node
	Spool spool.Config
	// KilledWithRanks says that a scheduler may kill the collector with its ranks.
	KilledWithRanks bool
	// OutputOff keeps all output on the node, whatever the ranks' variables say.
	OutputOff bool
	// Leftovers is for a collector that a failed launcher waits for, to send what dead ranks have left.
	Leftovers bool
	// Woken has a value when a forwarder has news that cannot wait.
	Woken <-chan os.Signal
}

// Configure reads a collector's settings from the environment of the rank that started it.
func Configure(env identity.Env) (Config, error) {
	dir := env[probe.EnvDir]
	if dir == "" {
		return Config{}, errors.New(probe.EnvDir + " is not set: a collector is started by a job under `rankwatch run`")
	}
	// As /proc spells it.
	if parent, err := filepath.EvalSymlinks(filepath.Dir(dir)); err == nil {
		dir = filepath.Join(parent, filepath.Base(dir))
	}
	config := Config{Dir: dir, Spool: spool.Config{
		Node:        Hostname(),
		Incarnation: rand.Uint64(),
		MemoryBytes: 8 << 20,
		DiskBytes:   64 << 20,
		SpillAfter:  2 * time.Second,
	}}
	_, config.KilledWithRanks = all.Of(env)
	if parent := SpoolFolder(env); parent != "" {
		// The node's name is in it because the folder may be shared after all.
		config.Spool.Dir = filepath.Join(parent, filepath.Base(dir)+"-"+Hostname()+spool.Suffix)
	}
	return config, nil
}

// SpoolFolder is where spools go, or "" if the node has no folder on disk.
func SpoolFolder(env identity.Env) string {
	if folder := env[VarSpool]; folder != "" {
		return folder
	}
	return spool.OnDisk(env["TMPDIR"], "/tmp", "/var/tmp")
}

// Hostname is this node's name. The environment cannot be asked: under Slurm
// HOSTNAME names the job's first node everywhere.
func Hostname() string {
	name, _ := os.Hostname() // then it is empty
	return cmp.Or(name, "localhost")
}
