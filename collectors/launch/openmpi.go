package launch

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
)

// withExports adds -x options to an Open MPI command line that names other
// nodes. Over ssh, unlike under a scheduler, it passes no variables by itself.
func withExports(command []string, env identity.Env) []string {
	if !isOpenMPI(command[0]) || !slices.ContainsFunc(command, namesNodes) || usesEnvList(command, env) {
		return command
	}
	var options []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == varPreload || name == varASan || strings.HasPrefix(name, "RANKWATCH_") {
			options = append(options, "-x", name)
		}
	}
	var longer []string
	for i, word := range command {
		// Each program of a launch has its own options.
		if longer = append(longer, word); i == 0 || word == ":" {
			longer = append(longer, options...)
		}
	}
	return longer
}

func isOpenMPI(program string) bool {
	path, _ := exec.LookPath(program)
	path, _ = filepath.EvalSymlinks(path)
	if filepath.Base(path) == "orterun" {
		return true
	}
	// From version 5, mpirun is a program of its own, with prterun beside it.
	return filepath.Base(path) == "mpirun" && isProgram(filepath.Join(filepath.Dir(path), "prterun"))
}

func namesNodes(word string) bool {
	option, isOption := strings.CutPrefix(word, "-")
	return isOption && slices.Contains([]string{"H", "host", "hostfile", "machinefile", "rankfile", "rf"}, strings.TrimPrefix(option, "-"))
}

// usesEnvList reports whether the job passes variables in the other way, which
// Open MPI refuses to mix with -x.
func usesEnvList(command []string, env identity.Env) bool {
	const parameter = "mca_base_env_list"
	return env["OMPI_MCA_"+parameter] != "" || slices.Contains(command, parameter)
}
