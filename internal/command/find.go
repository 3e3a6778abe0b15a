package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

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
