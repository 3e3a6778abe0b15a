package node

import (
	"strings"

	"github.com/rankwatch/rankwatch/collectors/proc"
)

// Each note says why a rank has no MPI detail, and how to get it.
const (
	noteDisplaced = "The probe is not in the ranks' LD_PRELOAD: the launcher or a script replaced or dropped it. " +
		"Put `rankwatch exec` between the launcher and the program, as in `mpirun ... rankwatch exec ./app`."
	noteStatic = "The program is linked statically, so it cannot load the probe. Link it to the MPI's shared library " +
		"for MPI detail; `rankwatch exec` between the launcher and the program adds its output."
	noteHidden = "The ranks could not load the probe. If they run in a container, mount the probe's folder " +
		"and /dev/shm in it; otherwise set RANKWATCH_PROBE_DIR to a folder that all nodes can read."
	noteNoPage = "The probe could not make its page: /dev/shm is full or hidden from the ranks, or `ulimit -f` is too low. " +
		"Make room, or set RANKWATCH_SHM to another folder in memory."
	noteUnloaded = "The program did not load the probe: it is linked statically, or has privileges that forbid a preload. " +
		"Link it to the MPI's shared library for MPI detail."
	noteUnrecognised = "The probe does not recognise this MPI library, and leaves its calls alone. " +
		"`rankwatch stacks` still shows where each rank is."
	noteCorrupt    = "A rank's page was overwritten or cut short, so its MPI calls cannot be seen until the job is run again."
	noteSingletons = "Each process is an MPI world of its own, so the launcher does not match the MPI library. " +
		"Use the library's own mpirun, or the srun --mpi option that it needs."
)

// whyUnprobed picks the note for a rank that has no page.
func whyUnprobed(found unprobed) string {
	const library = "librankwatch"
	mappings := proc.Mappings(found.pid)
	switch {
	case strings.Contains(mappings, library):
		return noteNoPage
	case mappings != "" && !strings.Contains(mappings, ".so"):
		return noteStatic
	case !strings.Contains(found.env["LD_PRELOAD"], library):
		return noteDisplaced
	default:
		return noteHidden
	}
}
