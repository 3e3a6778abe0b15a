package wire

import (
	"fmt"
	"time"
)

// UnpackRanks opens the two blocks of a PackedFrame. With no details, each
// rank's Detail is nil. It also returns about how many bytes of memory they take.
func UnpackRanks(beats, details []byte) (ranks []Rank, bytes int, err error) {
	var d decoder
	if err := d.unpack(beats, details); err != nil {
		return nil, 0, err
	}
	return d.ranks, d.made, nil
}

// decoder reads blocks. Each one reuses the storage of the one before.
type decoder struct {
	reader
	spent  budget
	made   int // bytes of rows and texts
	texts  []string
	places []place
	values []int64 // of the column being read

	ranks  []Rank
	tables detailTables
	left   detailTables // the rows of tables that no list has claimed yet
}

func (d *decoder) open(block []byte) {
	d.reader = decompress(block, &d.spent)
	n := d.count("texts", MaxRows)
	d.fail(d.spent.spendRows(n))
	d.texts, d.places = d.texts[:0], d.places[:0]
	for i := 0; i < n && d.err == nil; i++ {
		s := string(d.bytes())
		if !validText(s) {
			d.fail(errBadText)
		}
		d.texts, d.made = append(d.texts, s), d.made+len(s)
	}
	d.places = readTable(d, "places", MaxRows, placeColumns, d.places)
}

func (d *decoder) unpack(beats, details []byte) error {
	d.open(beats)
	d.ranks = readTable(d, "ranks on a node", MaxNodeRanks, rankColumns, d.ranks)
	if d.fail(checkRanks(d.ranks)); d.err != nil || len(details) == 0 {
		return within("heartbeats", d.err)
	}
	d.open(details)
	d.readDetails()
	return within("detail", d.err)
}

// readDetails reads each table before the one whose lists claim its rows.
func (d *decoder) readDetails() {
	t := &d.tables
	t.steps = readTable(d, "recent collectives", MaxRows, stepColumns, t.steps)
	d.left.steps = t.steps
	t.comms = readTable(d, "communicators", MaxRows, commColumns, t.comms)
	t.awaited = readTable(d, "awaited operations", MaxRows, opColumns, t.awaited)
	d.left.awaited = t.awaited
	t.threads = readTable(d, "threads", MaxRows, threadColumns, t.threads)
	t.pending = readTable(d, "pending operations", MaxRows, opColumns, t.pending)
	t.traffic = readTable(d, "counts of messages", MaxRows, trafficColumns, t.traffic)
	d.left = *t
	t.details = readTable(d, "details", MaxNodeRanks, detailColumns, t.details)

	for i := range t.comms {
		d.fail(t.comms[i].check())
	}
	for i := range t.details {
		row := &t.details[i]
		if row.index < 0 || row.index >= len(d.ranks) {
			d.fail(fmt.Errorf("index %d points outside a frame of %d ranks", row.index, len(d.ranks)))
			return
		}
		d.ranks[row.index].Detail = &row.Detail
	}
	if len(d.data) > 0 {
		d.readExtras()
	}
	if len(d.data) > 0 {
		d.readDeaths()
	}
}

func (d *decoder) readExtras() {
	t := &d.tables
	t.loops = readTable(d, "calls of loops", MaxRows, opColumns, t.loops)
	t.unstarted = readTable(d, "unstarted requests", MaxRows, opColumns, t.unstarted)
	t.relatives = readTable(d, "relatives", MaxRows, relativeColumns, t.relatives)
	d.left = *t
	t.extras = readTable(d, "extra details", MaxNodeRanks, extraColumns, t.extras)
	for i := range t.extras {
		row := &t.extras[i]
		detail := d.detailAt(row.index, "extra details")
		detail.Loop, detail.Unstarted, detail.Relatives = row.Loop, row.Unstarted, row.Relatives
	}
}

func (d *decoder) readDeaths() {
	t := &d.tables
	t.frames = readTable(d, "frames of backtraces", MaxRows, siteColumns, t.frames)
	d.left.frames = t.frames
	t.deaths = readTable(d, "deaths", MaxNodeRanks, deathColumns, t.deaths)
	for i := range t.deaths {
		row := &t.deaths[i]
		row.Ago, row.Stack = time.Duration(row.micros)*time.Microsecond, row.Stack[:min(len(row.Stack), MaxDeathFrames)]
		d.detailAt(row.index, "deaths").Death = &row.Death
	}
}

// detailAt returns one that belongs to no rank if it fails.
func (d *decoder) detailAt(index int, table string) *Detail {
	if index < 0 || index >= len(d.ranks) || d.ranks[index].Detail == nil {
		d.fail(fmt.Errorf("index %d of %s points at no rank with a detail", index, table))
		return &Detail{}
	}
	return d.ranks[index].Detail
}
