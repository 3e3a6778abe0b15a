// Package command runs a scheduler's client commands.
package command

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	patience     = time.Minute // a busy controller can take this long
	maxComplaint = 500
)

// Output runs a command, with no shell, and returns its stdout. An error has
// what the command said.
func Output(ctx context.Context, env []string, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stderr bytes.Buffer
	path, _ := Find(name)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, &stderr, time.Second
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("run %s: no answer: %w", name, ctx.Err())
	}
	said := cmp.Or(stderr.String(), string(out)) // Grid Engine complains on stdout
	if said = strings.Join(strings.Fields(said), " "); said == "" {
		return nil, fmt.Errorf("run %s: %w", name, err)
	}
	return nil, fmt.Errorf("run %s: %w: %.*s", name, err, maxComplaint, said)
}

// ToolsVariable lists the folders of the commands that a collector runs, for a
// task that has no PATH, as after `srun --export=NONE`.
const ToolsVariable = "RANKWATCH_TOOLS"

// Find returns a command's path, or its name if it is nowhere to be found.
func Find(name string) (path string, found bool) {
	if path, err := exec.LookPath(name); err == nil {
		return path, true
	}
	for _, folder := range append(filepath.SplitList(os.Getenv(ToolsVariable)), "/usr/local/bin", "/usr/bin", "/bin") {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(path) {
			return path, true
		}
	}
	return name, false
}

// Folders lists where some commands are on this node, for ToolsVariable.
func Folders(names []string) string {
	var folders []string
	for _, name := range names {
		if path, found := Find(name); found && filepath.IsAbs(path) {
			folders = append(folders, filepath.Dir(path))
		}
	}
	return strings.Join(slices.Compact(folders), string(filepath.ListSeparator))
}
