package diagnose

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Death is how one rank ended.
type Death struct {
	wire.Death
	How api.Cause
	// Number is that of the signal, or the exit status.
	Number uint8
	Phase  wire.Phase
	Torch  bool
	At     time.Time // zero if it is not known
}

// manner says how far a rank's end can be its own doing. Of ranks that end at about the
// same time, that with the greatest is believed to be the first.
type manner uint8

const (
	done        manner = iota // whatever its status
	victim                    // its launcher or scheduler had set about ending it
	unseen                    // it was not seen to end, or not how
	signalled                 // by a signal such as SIGTERM, from we do not know whom
	quit                      // with status 0, before MPI_Finalize
	consequence               // inside MPI, as a rank does whose peer has gone
	killed                    // by SIGKILL, from we do not know whom
	deliberate
	fault
)

// faults are the signals that a process brings on itself.
var faults = []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGSYS, unix.SIGTRAP, unix.SIGXFSZ, unix.SIGXCPU}

// byShell is what a shell adds to the number of the signal that killed its command.
const byShell = 128

func (r *rank) death() Death {
	if r.Rank == nil {
		return Death{How: api.ByUnknown}
	}
	d := Death{Number: r.Exit, Phase: r.phase, Torch: r.Torch}
	if r.died {
		d.Death = *r.Detail.Death
		d.At = r.node.SampledAt.Add(-d.Ago)
	}
	switch {
	case d.Cause == wire.OutOfMemory:
		d.How = api.ByMemory
	case d.Exception != "" && d.Cause != wire.MPIError:
		d.How = api.ByException
	case d.Cause == wire.Aborted:
		d.How = api.ByAbort
	case d.Cause == wire.MPIError:
		d.How = api.ByMPIError
	case r.state == wire.ProcExited:
		d.How = api.ByExit
	case r.state == wire.ProcKilled || d.Signal != 0:
		d.How, d.Number = api.BySignal, cmp.Or(r.Exit, d.Signal)
	default:
		d.How = api.ByUnknown
	}
	return d
}

func (r *rank) manner() manner {
	d := r.death()
	inMPI := d.Phase > wire.BeforeInit && d.Phase < wire.Finalized
	signal := unix.Signal(d.Number)
	switch {
	case r.Rank == nil || !r.state.Gone() && !r.died:
		return unseen
	case d.How == api.ByExit && !inMPI && d.Number == 0, d.How == api.ByUnknown && d.Phase == wire.Finalized:
		return done
	case d.EndedBy != 0:
		return victim
	case d.How == api.ByMemory:
		return fault
	case r.state == wire.ProcKilled && signal == unix.SIGINT: // Python prints KeyboardInterrupt first
		return signalled
	case d.How == api.ByException && d.Inside && r.Torch: // a peer's end, or a timeout, is an exception
		return consequence
	case d.How == api.ByAbort, d.How == api.ByException:
		return deliberate
	case d.How == api.ByMPIError:
		return consequence
	case d.How == api.ByUnknown && r.died && inMPI:
		return killed // only a signal ends a rank with no word
	case d.How == api.ByUnknown:
		return unseen
	case d.How == api.BySignal:
		return mannerOfSignal(signal, d.Inside, r.died)
	case d.Number == 0:
		return quit
	case inMPI && (d.Inside || !r.died):
		return consequence
	case inMPI, d.Phase == wire.BeforeInit && d.LinksMPI:
		return deliberate
	case d.Phase != wire.Finalized && d.Number > byShell && mannerOfSignal(signal-byShell, false, true) > killed:
		return deliberate
	}
	return done
}

// mannerOfSignal takes witnessed to say that a launcher's own SIGKILL would have been told as that.
func mannerOfSignal(signal unix.Signal, insideMPI, witnessed bool) manner {
	switch isFault := slices.Contains(faults, signal); {
	case signal == unix.SIGKILL && witnessed:
		return killed
	case !isFault && signal != unix.SIGABRT:
		return signalled
	case insideMPI:
		return consequence
	case isFault:
		return fault
	}
	return deliberate
}

// Death says how a rank that the diagnosis names has ended.
func (d *Diagnosis) Death(rank int32) Death { return d.snapshot.find(rank).death() }

// Reached is End.Reached, or nil for a launch that is not over.
func (d *Diagnosis) Reached() *api.Progress {
	if d.snapshot == nil || d.snapshot.End == nil {
		return nil
	}
	return d.snapshot.End.Reached
}
