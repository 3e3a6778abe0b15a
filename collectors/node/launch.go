package node

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/spool"
	"github.com/rankwatch/rankwatch/collectors/steps"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// announceDelay is how long a new rank waits for others, to be announced with them.
	announceDelay = 100 * time.Millisecond
	// lateRankTimeout is how long a launch whose ranks have all gone waits for those
	// that the launcher has yet to start.
	lateRankTimeout = 2 * time.Second
	// wrapperFor is how long a rank that has not started MPI may still be a script that sets variables.
	wrapperFor = 30 * time.Second
)

// launch is one MPI_COMM_WORLD's ranks on this node, or those of one default group of PyTorch's.
type launch struct {
	key, name string // the second lacks the suffix of a run
	replaced  bool   // by a later run
	size      int    // as the launcher gave it
	localSize int
	settings  map[string]string
	settled   bool // they are those with which a rank started MPI
	progress  *regexp.Regexp
	program   program
	machine   wire.Machine
	launchers launchers
	noticed   bool // the server's notice has been dealt with
	spawns    bool // it was spawned, or has spawned another

	ranks       []*rank // in rising order
	joined      time.Duration
	due         time.Duration
	rhythm      rhythm
	sampledAt   time.Duration // on the node's clock
	roster      wire.Roster   // as last sent
	rosterStale bool

	final   bool
	finalAt time.Duration
	// unsafe counts the launch's parts of batches that are only in memory.
	unsafe atomic.Int32
}

func newLaunch(place identity.Place, env identity.Env, now time.Duration) *launch {
	// `run` has refused a bad pattern; under a site's hook the job's page names it.
	progress, _ := identity.ParseProgress(env[identity.VarProgress])
	name, _, _ := wire.SplitRun(place.Launch)
	localSize := env.LocalSize()
	if given, _ := env.Place(nil); place.FromTorch() && given.Launch != name {
		localSize = 0 // that is of the processes that started these
	}
	return &launch{
		key:       place.Launch,
		name:      name,
		size:      int(place.Size),
		localSize: localSize,
		settings:  env.Settings(),
		progress:  progress,
		due:       now + announceDelay,
	}
}

// add puts a rank in the launch, in place of any that had its number.
func (l *launch) add(r *rank, now time.Duration) {
	l.ranks = slices.DeleteFunc(l.ranks, func(old *rank) bool { return old.given == r.given })
	l.ranks, r.steps = append(l.ranks, r), steps.New(l.progress, now)
	if l.launchers.top == 0 && r.page != nil {
		l.launchers = launchersOf(r.info.ClaimerPID)
	}
	l.final, l.joined, l.due = false, now, min(l.due, now+announceDelay)
	if len(l.ranks) == l.localSize {
		l.due = now
	}
}

// watchRings reads the state of the rings. It brings the next frame forward
// when all ranks have ended or one has died, and reports whether that has just happened.
func (l *launch) watchRings(now time.Duration, table *symbols.Table) bool {
	ended, changed, died := true, false, false
	for _, r := range l.ranks {
		r.readRings()
		died = r.noticeDeath(now, table) || died
		r.takePeek(now)
		r.noteLoop()
		changed = r.noticeEnd() || changed
		ended = ended && r.ended
	}
	if died || ended && changed {
		l.due = now
		return true
	}
	return false
}

func (c *Collector) sendFrame(l *launch, now, interval time.Duration) {
	l.sampledAt = spool.Now()
	for _, r := range l.ranks {
		r.sample(now, l.sampledAt, l.size, c.readers)
		r.askPeek(c.symbols)
		l.learnFrom(r)
	}
	if !l.all(func(r *rank) bool { return !r.vitals.CostsDue(now) }) {
		c.countCosts(now)
	}
	l.ranks = slices.DeleteFunc(l.ranks, func(r *rank) bool {
		if r.disowned {
			c.scan.withdrawn = c.scan.withdrawn || r.info.Withdrawn
			c.forget(r)
			r.close()
		}
		return r.disowned
	})
	c.moveRanks(l, now)
	l.assignNumbers()
	l.learnSettings(now)
	alive := make([]member, len(l.ranks))
	for i, r := range l.ranks {
		alive[i] = r.member()
	}
	if !l.replaced {
		c.members.Store(l.name, alive)
	}
	l.schedule(now, interval)
	l.releaseEarlyRanks()
	outlived := l.outlived(now)
	l.describeLaunchers(outlived, now)
	c.outlived = slices.DeleteFunc(c.outlived, func(other *launch) bool { return other.key == l.key })
	if outlived && l.final {
		c.outlived = append(c.outlived, l)
	} else if l.final {
		l.launchers.close()
	}
	frame := c.frameOf(l, l.sampledAt, interval)

	part := wire.Batch{Frames: []wire.Frame{frame}}
	if roster := l.makeRoster(); l.rosterStale || !sameRoster(roster, l.roster) {
		part.Rosters, l.roster, l.rosterStale = []wire.Roster{roster}, roster, false
	}
	if len(l.ranks) > 0 || frame.Seq > 1 {
		l.unsafe.Add(1)
		report := l.reportDeaths(now)
		c.spool.Add(part, func() {
			report()
			l.unsafe.Add(-1)
		})
	}
}

func (c *Collector) countCosts(now time.Duration) {
	var trackers []*vitals.Tracker
	for _, l := range c.launches {
		for _, r := range l.ranks {
			trackers = append(trackers, r.vitals)
		}
	}
	vitals.CountCosts(trackers, now)
}

func (l *launch) learnFrom(r *rank) {
	if l.program.digest == "" && r.beat.Phase == wire.Active && !r.beat.State.Gone() {
		l.program = programOf(r.vitals.PID())
	}
	if d := r.beat.Detail; d != nil && !l.spawns {
		l.spawns = slices.ContainsFunc(d.Comms, func(c wire.Comm) bool { return c.Reach != wire.Inside })
	}
}

// learnSettings reads them from the first rank's process. The page has those that the
// launcher gave, which a wrapper script may have changed on the way to the program.
func (l *launch) learnSettings(now time.Duration) {
	if l.settled || len(l.ranks) == 0 || l.ranks[0].beat.State.Gone() {
		return
	}
	r := l.ranks[0]
	started := r.beat.Phase != wire.BeforeInit && r.beat.Phase != wire.Unseen
	if !started && now > l.joined+wrapperFor {
		return
	}
	if env := EnvOf(r.vitals.PID()); len(env) > 0 {
		l.settings, l.machine = env.Settings(), vitals.MachineOf(r.vitals.PID(), env)
	}
	l.settled = started
}

// assignNumbers takes MPI's own answer over the launcher's, unless that would
// give two ranks one number, and sorts the ranks.
func (l *launch) assignNumbers() {
	byNumber := func(a, b *rank) int { return cmp.Compare(a.number, b.number) }
	for _, r := range l.ranks {
		r.number = r.bestNumber()
	}
	slices.SortFunc(l.ranks, byNumber)
	for i := 1; i < len(l.ranks); i++ {
		if l.ranks[i].number == l.ranks[i-1].number {
			for _, r := range l.ranks {
				r.number = r.given
			}
			slices.SortFunc(l.ranks, byNumber)
			break
		}
	}
	for _, r := range l.ranks {
		r.beat.Rank, r.announced = r.number, true
	}
}

// schedule decides when the next frame is due, or that there is none.
func (l *launch) schedule(now, interval time.Duration) {
	l.due = now + l.rhythm.gap(interval, rand.Float64())
	moreToCome := len(l.ranks) > 0 && len(l.ranks) < l.localSize && now < l.joined+lateRankTimeout && !l.ranks[0].info.Fate.IsCopy
	if !moreToCome && l.all(func(r *rank) bool { return r.beat.State.Gone() && r.outputEnded() && r.settled(now) }) {
		l.final, l.finalAt = true, now
	}
}

// releaseEarlyRanks lets ranks exit while others keep the step, and so the collector, alive.
func (l *launch) releaseEarlyRanks() {
	if l.all(func(r *rank) bool { return r.beat.State.Gone() }) {
		return
	}
	for _, r := range l.ranks {
		if r.info.Lingering && !r.finished && !r.owesReport() {
			_ = r.page.Release() // it does not wait for long
		}
	}
}

func (l *launch) makeRoster() wire.Roster {
	roster := wire.Roster{
		Launch: l.key, Size: l.size, Program: l.program.digest, ProgramName: l.program.name, Machine: l.machine,
		Settings: l.settings, Source: wire.FromProcess, OutputNote: l.outputNote(),
	}
	for _, r := range l.ranks {
		roster.Members = append(roster.Members, wire.Member{Rank: r.number, PID: int32(r.vitals.PID())})
		roster.AddCommand(r.command)
		roster.Note = cmp.Or(roster.Note, r.note)
		if len(r.info.Library) > len(roster.Library) {
			roster.Library = r.info.Library
		}
		if r.torch.unseen {
			roster.Library = cmp.Or(roster.Library, calls.TorchLibrary)
		}
		if r.beat.Phase != wire.Unseen {
			roster.Source = wire.FromProbe
		}
		if r.info.Size > 1 && r.info.Size <= wire.MaxRanks {
			roster.Size = r.info.Size
		}
	}
	return roster
}

func sameRoster(a, b wire.Roster) bool {
	return a.Size == b.Size && a.Source == b.Source && a.Note == b.Note && a.OutputNote == b.OutputNote && a.Library == b.Library &&
		a.Program == b.Program && a.Machine == b.Machine && a.Command == b.Command && slices.Equal(a.OtherCommands, b.OtherCommands) &&
		maps.Equal(a.Settings, b.Settings) && slices.Equal(a.Members, b.Members)
}

func (l *launch) all(holds func(*rank) bool) bool {
	return !slices.ContainsFunc(l.ranks, func(r *rank) bool { return !holds(r) })
}
