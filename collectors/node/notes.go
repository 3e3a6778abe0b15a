package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Each note says why a rank has no MPI detail, and how to get it.
const (
	noteDisplaced = "The probe is not in the ranks' LD_PRELOAD: the launcher or a script replaced or dropped it. " +
		"Put `rankwatch exec` between the launcher and the program, as in `mpirun ... rankwatch exec ./app`."
	noteStatic = "The program is linked statically, so it cannot load the probe. Link it to the MPI's shared library " +
		"for MPI detail; `rankwatch exec` between the launcher and the program adds its output."
	noteHidden = "The ranks could not load the probe. If they run in a container, mount the probe's folder " +
		"and /dev/shm in it; otherwise set RANKWATCH_PROBE_DIR to a folder that all nodes can read."
	noteNoPage = "The probe could not make its page: /dev/shm is full or hidden from the ranks, or a `ulimit` is too low. " +
		"Make room, or set RANKWATCH_SHM to another folder in memory. `rankwatch doctor`, run as a rank, says which."
	noteUnloaded = "The program did not load the probe: it is linked statically, or has privileges that forbid a preload. " +
		"Link it to the MPI's shared library for MPI detail."
	noteContained = "The ranks run in a container, where the probe cannot follow them. Mount the probe's folder and /dev/shm in it, " +
		"and give it no process ids of its own."
	noteOtherLibc    = "The program's C library is not glibc, so its MPI calls cannot be seen."
	noteUnrecognised = "The probe does not recognise this MPI library, and leaves its calls alone. " +
		"`rankwatch stacks` still shows where each rank is."
	noteUnseenTorch = "The probe does not know this release or backend of PyTorch, and leaves its calls alone. " +
		"`rankwatch stacks` still shows each rank's Python lines."
	noteCorrupt    = "A rank's page was overwritten or cut short, so its MPI calls cannot be seen until the job is run again."
	noteSingletons = "Each process is an MPI world of its own, so the launcher does not match the MPI library. " +
		"Use the library's own mpirun, or the srun --mpi option that it needs."
)

func whyUnprobed(found unprobed) string {
	const library = "librankwatch"
	mappings := proc.Mappings(found.pid)
	switch {
	case !proc.SharesPIDs(found.pid):
		return noteContained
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

const rangesShown = 4

// whyUncaptured says where a stream goes, if that keeps it from being captured.
var whyUncaptured = map[probe.Route]string{
	probe.SharedFile: "a file that other ranks write to as well",
	probe.UnreadFile: "a file that cannot be read back",
	probe.Device:     "a device or a socket",
	probe.Terminal:   "the user's terminal",
}

// note says what is not stored of a stream, to follow "The stdout of rank 2".
func (s *stream) note() string {
	switch route := whyUncaptured[s.ring.Route]; {
	case route != "":
		return "goes to " + route + ", and is not captured."
	case s.withheld != "":
		return s.withheld
	case s.binaryParts:
		return hasBinaryParts
	case s.ring.Route == probe.Tapped:
		return whyTapped
	default:
		return ""
	}
}

func (l *launch) outputNote() string {
	var notes []string
	for i, stream := range []wire.Stream{wire.Stdout, wire.Stderr} {
		byNote := map[string][]int32{}
		for _, r := range l.ranks {
			if note := r.streams[i].note(); note != "" {
				byNote[note] = append(byNote[note], r.number)
			}
		}
		for _, note := range slices.Sorted(maps.Keys(byNote)) {
			who := rankset.Of(byNote[note]...).Named(rangesShown)
			// These are the launcher's doing, so every node says the same, and the page says it once.
			if len(byNote[note]) == len(l.ranks) && (note == whyOff || note == whyPiped || note == whyUnseen || note == whyTapped) {
				who = "this launch"
			}
			notes = append(notes, fmt.Sprintf("The %s of %s %s", stream, who, note))
		}
	}
	return strings.Join(notes, " ")
}
