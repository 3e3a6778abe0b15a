package wire

import "time"

// The columns of each table, in the order in which they travel. Add to the end
// of a table; never reorder or remove.

// place is the part of an Activity that many ranks share. A block lists each
// once, and ranks and threads refer to it by number.
type place struct {
	call    string
	kind    Kind
	polling bool
	comm    CommID
	site    Site
	here    bool
}

func placeOf[Row any](field func(*Row) *Activity) column[Row] {
	return column[Row]{
		func(row *Row, e *encoder) int64 {
			a := field(row)
			return e.places.index(place{a.Call, a.Kind, a.Polling, a.Comm, a.Site, a.Here})
		},
		func(rows []Row, values []int64, d *decoder) {
			for i, v := range values {
				a, p := field(&rows[i]), lookUp(d, d.places, v)
				a.Call, a.Kind, a.Polling, a.Comm, a.Site, a.Here = p.call, p.kind, p.polling, p.comm, p.site, p.here
			}
		},
	}
}

var placeColumns = []column[place]{
	text(func(p *place) *string { return &p.call }),
	number(func(p *place) *Kind { return &p.kind }),
	flag(func(p *place) *bool { return &p.polling }),
	number(func(p *place) *CommID { return &p.comm }),
	text(func(p *place) *string { return &p.site.Function }),
	text(func(p *place) *string { return &p.site.File }),
	number(func(p *place) *int32 { return &p.site.Line }),
	flag(func(p *place) *bool { return &p.here }),
}

var rankColumns = []column[Rank]{
	number(func(r *Rank) *int32 { return &r.Rank }),
	number(func(r *Rank) *Phase { return &r.Phase }),
	number(func(r *Rank) *ProcState { return &r.State }),
	number(func(r *Rank) *uint8 { return &r.Exit }),
	placeOf(func(r *Rank) *Activity { return &r.Activity }),
	number(func(r *Rank) *uint64 { return &r.Position }),
	duration(func(r *Rank) *time.Duration { return &r.For }),
	duration(func(r *Rank) *time.Duration { return &r.Idle }),
	duration(func(r *Rank) *time.Duration { return &r.SinceOutput }),
	duration(func(r *Rank) *time.Duration { return &r.SinceFileIO }),
	duration(func(r *Rank) *time.Duration { return &r.SinceCPU }),
	number(func(r *Rank) *uint16 { return &r.CPU }),
	number(func(r *Rank) *uint32 { return &r.RSSMiB }),
	number(func(r *Rank) *uint32 { return &r.ReadKiB }),
	number(func(r *Rank) *uint32 { return &r.WriteKiB }),
	number(func(r *Rank) *int64 { return &r.Step }),
	flag(func(r *Rank) *bool { return &r.HasStep }),
	duration(func(r *Rank) *time.Duration { return &r.SinceStep }),
	float(func(r *Rank) *float64 { return &r.Fraction }),
	text(func(r *Rank) *string { return &r.Unit }),
	float(func(r *Rank) *float64 { return &r.Total }),
	float(func(r *Rank) *float64 { return &r.PerSecond }),
	duration(func(r *Rank) *time.Duration { return &r.LongestStep }),
	flag(func(r *Rank) *bool { return &r.Torch }),
	flag(func(r *Rank) *bool { return &r.BetweenPolls }),
	number(func(r *Rank) *uint32 { return &r.Costs.Seconds }),
	number(func(r *Rank) *uint16 { return &r.Costs.CPU }),
	number(func(r *Rank) *uint8 { return &r.Costs.Crowded }),
	number(func(r *Rank) *uint8 { return &r.Costs.Displaced }),
	number(func(r *Rank) *uint8 { return &r.Costs.Swapping }),
	number(func(r *Rank) *uint8 { return &r.Costs.Files }),
	number(func(r *Rank) *uint16 { return &r.Costs.Threads }),
	number(func(r *Rank) *uint16 { return &r.Costs.Cores }),
	number(func(r *Rank) *uint32 { return &r.Costs.SharedMiB }),
}

var stepColumns = []column[Step]{
	text(func(s *Step) *string { return &s.Call }),
	number(func(s *Step) *int32 { return &s.Root }),
	text(func(s *Step) *string { return &s.Site.Function }),
	text(func(s *Step) *string { return &s.Site.File }),
	number(func(s *Step) *int32 { return &s.Site.Line }),
	number(func(s *Step) *int64 { return &s.Bytes }),
	flag(func(s *Step) *bool { return &s.Sized }),
}

var commColumns = []column[Comm]{
	number(func(c *Comm) *CommID { return &c.ID }),
	text(func(c *Comm) *string { return &c.Name }),
	number(func(c *Comm) *int32 { return &c.Size }),
	number(func(c *Comm) *int32 { return &c.Rank }),
	number(func(c *Comm) *int32 { return &c.RemoteSize }),
	number(func(c *Comm) *uint8 { return &c.Side }),
	number(func(c *Comm) *uint64 { return &c.Position }),
	{nextRecentCount, setRecent},
	number(func(c *Comm) *uint32 { return &c.Failures }),
	number(func(c *Comm) *Reach { return &c.Reach }),
}

// nextRecentCount gives, row by row, the counts that flatten worked out.
func nextRecentCount(_ *Comm, e *encoder) (count int64) {
	count, e.recentCounts = e.recentCounts[0], e.recentCounts[1:]
	return count
}

// setRecent reads a list column in which -n shares the list of the row n before.
// In a hung job nearly all ranks have entered the same collectives.
func setRecent(comms []Comm, counts []int64, d *decoder) {
	for i, n := range counts {
		if n < 0 && n >= -int64(i) {
			comms[i].Recent = comms[i+int(n)].Recent
		} else if n != 0 {
			comms[i].Recent = claim(d, &d.left.steps, n, MaxRecent, "recent collectives")
		}
	}
}

var opColumns = []column[Op]{
	text(func(o *Op) *string { return &o.Call }),
	number(func(o *Op) *Kind { return &o.Kind }),
	number(func(o *Op) *CommID { return &o.Comm }),
	number(func(o *Op) *uint64 { return &o.Position }),
	number(func(o *Op) *int32 { return &o.Root }),
	number(func(o *Op) *int32 { return &o.Peer }),
	number(func(o *Op) *int32 { return &o.Tag }),
	number(func(o *Op) *int64 { return &o.Bytes }),
	text(func(o *Op) *string { return &o.Site.Function }),
	text(func(o *Op) *string { return &o.Site.File }),
	number(func(o *Op) *int32 { return &o.Site.Line }),
}

var threadColumns = []column[Thread]{
	number(func(t *Thread) *int32 { return &t.TID }),
	placeOf(func(t *Thread) *Activity { return &t.Activity }),
	number(func(t *Thread) *uint64 { return &t.Position }),
	duration(func(t *Thread) *time.Duration { return &t.For }),
	list("awaited operations", func(t *Thread) *[]Op { return &t.Ops },
		func(d *decoder) *[]Op { return &d.left.awaited }),
	flag(func(t *Thread) *bool { return &t.OpsCut }),
	number(func(t *Thread) *ProcState { return &t.State }),
	duration(func(t *Thread) *time.Duration { return &t.SinceCPU }),
	text(func(t *Thread) *string { return &t.Syscall }),
	text(func(t *Thread) *string { return &t.Target }),
	text(func(t *Thread) *string { return &t.Wchan }),
	flag(func(t *Thread) *bool { return &t.Timed }),
	flag(func(t *Thread) *bool { return &t.Joins }),
	flag(func(t *Thread) *bool { return &t.Woken }),
	flag(func(t *Thread) *bool { return &t.Computes }),
	number(func(t *Thread) *uint8 { return &t.Signal }),
	flag(func(t *Thread) *bool { return &t.Main }),
}

var relativeColumns = []column[Relative]{
	number(func(r *Relative) *Relation { return &r.Relation }),
	text(func(r *Relative) *string { return &r.Name }),
	number(func(r *Relative) *int32 { return &r.PID }),
	number(func(r *Relative) *ProcState { return &r.State }),
	text(func(r *Relative) *string { return &r.Syscall }),
	text(func(r *Relative) *string { return &r.Target }),
	duration(func(r *Relative) *time.Duration { return &r.For }),
	duration(func(r *Relative) *time.Duration { return &r.Idle }),
	text(func(r *Relative) *string { return &r.Role }),
	text(func(r *Relative) *string { return &r.Site.Function }),
	text(func(r *Relative) *string { return &r.Site.File }),
	number(func(r *Relative) *int32 { return &r.Site.Line }),
}

var trafficColumns = []column[Traffic]{
	number(func(t *Traffic) *CommID { return &t.Comm }),
	number(func(t *Traffic) *int32 { return &t.Peer }),
	number(func(t *Traffic) *uint64 { return &t.Sent }),
	number(func(t *Traffic) *uint64 { return &t.Received }),
	number(func(t *Traffic) *int32 { return &t.LastTag }),
	number(func(t *Traffic) *uint32 { return &t.SentTags }),
	number(func(t *Traffic) *uint32 { return &t.ReceivedTags }),
}

type rankDetail struct {
	index int
	Detail
}

var detailColumns = []column[rankDetail]{
	number(func(r *rankDetail) *int { return &r.index }),
	list("communicators", func(r *rankDetail) *[]Comm { return &r.Comms },
		func(d *decoder) *[]Comm { return &d.left.comms }),
	flag(func(r *rankDetail) *bool { return &r.CommsCut }),
	flag(func(r *rankDetail) *bool { return &r.MultiThreaded }),
	flag(func(r *rankDetail) *bool { return &r.Full }),
	list("threads", func(r *rankDetail) *[]Thread { return &r.Threads },
		func(d *decoder) *[]Thread { return &d.left.threads }),
	list("pending operations", func(r *rankDetail) *[]Op { return &r.Pending },
		func(d *decoder) *[]Op { return &d.left.pending }),
	flag(func(r *rankDetail) *bool { return &r.PendingCut }),
	list("counts of messages", func(r *rankDetail) *[]Traffic { return &r.Traffic },
		func(d *decoder) *[]Traffic { return &d.left.traffic }),
	flag(func(r *rankDetail) *bool { return &r.TrafficCut }),
	flag(func(r *rankDetail) *bool { return &r.Recovers }),
	flag(func(r *rankDetail) *bool { return &r.Revocable }),
	number(func(r *rankDetail) *Overflow { return &r.Overflow }),
	flag(func(r *rankDetail) *bool { return &r.ExactTags }),
	number(func(r *rankDetail) *Doubts { return &r.Doubts }),
	text(func(r *rankDetail) *string { return &r.Exception }),
	text(func(r *rankDetail) *string { return &r.RaisedAt.Function }),
	text(func(r *rankDetail) *string { return &r.RaisedAt.File }),
	number(func(r *rankDetail) *int32 { return &r.RaisedAt.Line }),
}

// extraColumns are more of a detail, for the few ranks that have such lists.
var extraColumns = []column[rankDetail]{
	number(func(r *rankDetail) *int { return &r.index }),
	list("calls of a loop", func(r *rankDetail) *[]Op { return &r.Loop },
		func(d *decoder) *[]Op { return &d.left.loops }),
	list("unstarted requests", func(r *rankDetail) *[]Op { return &r.Unstarted },
		func(d *decoder) *[]Op { return &d.left.unstarted }),
	list("relatives", func(r *rankDetail) *[]Relative { return &r.Relatives },
		func(d *decoder) *[]Relative { return &d.left.relatives }),
}

var siteColumns = []column[Site]{
	text(func(s *Site) *string { return &s.Function }),
	text(func(s *Site) *string { return &s.File }),
	number(func(s *Site) *int32 { return &s.Line }),
}

type rankDeath struct {
	index  int
	micros int64 // of Ago
	Death
}

var deathColumns = []column[rankDeath]{
	number(func(r *rankDeath) *int { return &r.index }),
	number(func(r *rankDeath) *int64 { return &r.micros }),
	number(func(r *rankDeath) *Cause { return &r.Cause }),
	number(func(r *rankDeath) *EndedBy { return &r.EndedBy }),
	number(func(r *rankDeath) *int32 { return &r.Code }),
	number(func(r *rankDeath) *uint8 { return &r.Signal }),
	flag(func(r *rankDeath) *bool { return &r.LinksMPI }),
	number(func(r *rankDeath) *uint32 { return &r.MemoryMiB }),
	number(func(r *rankDeath) *uint32 { return &r.LimitMiB }),
	text(func(r *rankDeath) *string { return &r.LastCall }),
	text(func(r *rankDeath) *string { return &r.LastSite.Function }),
	text(func(r *rankDeath) *string { return &r.LastSite.File }),
	number(func(r *rankDeath) *int32 { return &r.LastSite.Line }),
	flag(func(r *rankDeath) *bool { return &r.Inside }),
	text(func(r *rankDeath) *string { return &r.Site.Function }),
	text(func(r *rankDeath) *string { return &r.Site.File }),
	number(func(r *rankDeath) *int32 { return &r.Site.Line }),
	text(func(r *rankDeath) *string { return &r.Exception }),
	list("frames of a backtrace", func(r *rankDeath) *[]Site { return &r.Stack },
		func(d *decoder) *[]Site { return &d.left.frames }),
	flag(func(r *rankDeath) *bool { return &r.Left }),
	number(func(r *rankDeath) *CommID { return &r.Message.Comm }),
	number(func(r *rankDeath) *int32 { return &r.Message.Peer }),
	flag(func(r *rankDeath) *bool { return &r.Message.Awaited }),
	flag(func(r *rankDeath) *bool { return &r.Outlived }),
}

// chunkRow is a Chunk whose data follows the table.
type chunkRow struct {
	Chunk
	size int
}

var chunkColumns = []column[chunkRow]{
	text(func(c *chunkRow) *string { return &c.Launch }),
	number(func(c *chunkRow) *int32 { return &c.Rank }),
	number(func(c *chunkRow) *Stream { return &c.Stream }),
	number(func(c *chunkRow) *int64 { return &c.Offset }),
	number(func(c *chunkRow) *time.Duration { return &c.At }),
	flag(func(c *chunkRow) *bool { return &c.Last }),
	number(func(c *chunkRow) *int { return &c.size }),
}
