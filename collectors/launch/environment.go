// Package launch puts a command under watch: it sets up the environment in
// which ranks load the probe, runs the command, and reports how it ended.
// Whatever fails in that set-up, the command runs.
package launch

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
)

const (
	// VarProbeDir names a folder for the probe that all nodes can read.
	VarProbeDir = "RANKWATCH_PROBE_DIR"
	// VarShm names a folder in memory, on each node, in place of /dev/shm.
	VarShm = "RANKWATCH_SHM"

	varPreload = "LD_PRELOAD"
	varASan    = "ASAN_OPTIONS"
)

// Paths are the absolute paths of what a watched job runs, on every node.
type Paths struct {
	Binary  string // rankwatch
	Library string // the probe
}

// Install finds this program and writes the probe to the user's cache.
func Install(env identity.Env) (Paths, error) {
	binary, err := os.Executable()
	if err != nil {
		return Paths{}, fmt.Errorf("find rankwatch's own path: %w", err)
	}
	folder := env[VarProbeDir]
	if folder == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return Paths{}, fmt.Errorf("find a folder for the probe: %w; set %s", err, VarProbeDir)
		}
		folder = filepath.Join(cache, "rankwatch")
	}
	library, err := probe.Install(folder)
	if err != nil {
		return Paths{}, fmt.Errorf("%w; set %s to a folder that all nodes share", err, VarProbeDir)
	}
	return Paths{Binary: binary, Library: library}, nil
}

// Environment returns the variables to set so that the processes of a job are
// watched. It returns none if env is in no job, or the user has opted out.
func Environment(env identity.Env, paths Paths) identity.Env {
	job, ok := all.Job(env)
	if !ok || env.OptedOut() {
		return nil
	}
	rawID := "none" // the probe works out the same, in raw_job_id
	if s, ok := all.Of(env); ok {
		rawID = s.RawID(env)
	}
	folder := fmt.Sprintf("rankwatch-%d-%s", os.Geteuid(), identity.Digest(job))
	variables := identity.Env{
		varPreload:     preload(env[varPreload], probe.Preload(paths.Library)),
		probe.EnvBin:   paths.Binary,
		probe.EnvDir:   filepath.Join(MemoryFolder(env), folder),
		probe.EnvDirOf: rawID,
		varASan:        allowPreload(env[varASan]),
	}
	if env.UnderUnwatchedSrun() {
		variables[identity.VarStdout] = string(identity.Unseen)
	}
	return variables
}

// MemoryFolder holds each job's folder of pages, on each node.
func MemoryFolder(env identity.Env) string { return cmp.Or(env[VarShm], "/dev/shm") }

// preload puts the probe after the user's own libraries, which so see every
// call as they did before. Any other copy of the probe is dropped.
func preload(existing, library string) string {
	libraries := strings.FieldsFunc(existing, func(c rune) bool { return c == ':' || c == ' ' })
	libraries = slices.DeleteFunc(libraries, func(path string) bool {
		return path == library || strings.HasPrefix(filepath.Base(path), "librankwatch")
	})
	return strings.Join(append(libraries, library), ":")
}

// allowPreload keeps a program built with AddressSanitizer from refusing to
// start because a library was loaded before its runtime.
func allowPreload(options string) string {
	const option = "verify_asan_link_order"
	if strings.Contains(options, option) {
		return options
	}
	return strings.TrimSuffix(option+"=0:"+options, ":")
}
