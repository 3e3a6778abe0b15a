package wire

import "slices"

// detailTables holds the lists of a frame's details, each laid end to end.
type detailTables struct {
	steps   []Step
	comms   []Comm
	awaited []Op
	threads []Thread
	pending []Op
	traffic []Traffic
	details []rankDetail

	loops, unstarted []Op
	relatives        []Relative
	extras           []rankDetail

	frames []Site
	deaths []rankDeath

	recentCounts []int64 // by row of comms, for the encoder
}

func (t *detailTables) rows() int {
	return len(t.steps) + len(t.comms) + len(t.awaited) + len(t.threads) + len(t.pending) + len(t.traffic) + len(t.details) +
		len(t.loops) + len(t.unstarted) + len(t.relatives) + len(t.extras) + len(t.frames) + len(t.deaths)
}

// packDetails returns nil if no rank has a Detail. It cuts lists until they fit
// in the given number of rows: a frame with less detail is better than none.
func packDetails(ranks []Rank, rows int, spent *budget) ([]byte, error) {
	t := flatten(ranks, MaxList)
	for longest := MaxList / 2; t.rows() > rows && longest > 0; longest /= 2 {
		t = flatten(ranks, longest)
	}
	n := len(t.details)
	if n == 0 {
		return nil, nil
	}
	for i := range t.comms {
		if err := t.comms[i].check(); err != nil {
			return nil, err
		}
	}
	e := &encoder{spent: spent, recentCounts: t.recentCounts}
	out := appendTable(nil, e, stepColumns, t.steps, 1)
	out = appendTable(out, e, commColumns, t.comms, len(t.comms)/n)
	out = appendTable(out, e, opColumns, t.awaited, len(t.awaited)/n)
	out = appendTable(out, e, threadColumns, t.threads, len(t.threads)/n)
	out = appendTable(out, e, opColumns, t.pending, len(t.pending)/n)
	out = appendTable(out, e, trafficColumns, t.traffic, len(t.traffic)/n)
	out = appendTable(out, e, detailColumns, t.details, 1)
	out = appendTable(out, e, opColumns, t.loops, 1)
	out = appendTable(out, e, opColumns, t.unstarted, 1)
	out = appendTable(out, e, relativeColumns, t.relatives, 1)
	out = appendTable(out, e, extraColumns, t.extras, 1)
	if len(t.deaths) > 0 {
		out = appendTable(out, e, siteColumns, t.frames, 1)
		out = appendTable(out, e, deathColumns, t.deaths, 1)
	}
	return e.block(out), nil
}

func flatten(ranks []Rank, longest int) *detailTables {
	t := &detailTables{details: make([]rankDetail, 0, len(ranks))}
	for i := range ranks {
		if ranks[i].Detail == nil {
			continue
		}
		d := *ranks[i].Detail
		if max(len(d.Comms), len(d.Pending), len(d.Traffic)) > longest {
			d.Overflow |= TooMuchForFrame
		}
		cut(&d.Comms, longest, &d.CommsCut)
		cut(&d.Threads, longest, &d.MultiThreaded) // a thread left out could still call MPI
		cut(&d.Pending, longest, &d.PendingCut)
		cut(&d.Traffic, longest, &d.TrafficCut)
		if len(t.details) == 0 {
			t.comms = slices.Grow(t.comms, min(len(d.Comms)*len(ranks), MaxList))
		}
		for _, c := range d.Comms {
			c.Recent = c.Recent[max(0, len(c.Recent)-min(longest, MaxRecent)):]
			t.addComm(c, len(d.Comms))
		}
		for _, thread := range d.Threads {
			cut(&thread.Ops, longest, &thread.OpsCut)
			t.awaited = append(t.awaited, thread.Ops...)
			t.threads = append(t.threads, thread)
		}
		t.pending = append(t.pending, d.Pending...)
		t.traffic = append(t.traffic, d.Traffic...)
		t.details = append(t.details, rankDetail{i, d})
		t.addExtras(rankDetail{i, d}, longest)
	}
	return t
}

// addExtras cuts lists with no mark, as nothing is concluded from what they lack.
func (t *detailTables) addExtras(d rankDetail, longest int) {
	cut(&d.Loop, longest, new(bool))
	cut(&d.Unstarted, longest, new(bool))
	cut(&d.Relatives, longest, new(bool))
	if d.Death != nil {
		row := rankDeath{d.index, d.Death.Ago.Microseconds(), *d.Death}
		cut(&row.Stack, min(longest, MaxDeathFrames), new(bool))
		t.frames, t.deaths = append(t.frames, row.Stack...), append(t.deaths, row)
	}
	if len(d.Loop)+len(d.Unstarted)+len(d.Relatives) > 0 {
		t.loops, t.unstarted = append(t.loops, d.Loop...), append(t.unstarted, d.Unstarted...)
		t.relatives, t.extras = append(t.relatives, d.Relatives...), append(t.extras, d)
	}
}

// addComm shares c's recent collectives with the row a stride before, if they are the same.
func (t *detailTables) addComm(c Comm, stride int) {
	count := len(c.Recent)
	if before := len(t.comms) - stride; count > 0 && before >= 0 && slices.Equal(t.comms[before].Recent, c.Recent) {
		count = -stride
	} else {
		t.steps = append(t.steps, c.Recent...)
	}
	t.comms, t.recentCounts = append(t.comms, c), append(t.recentCounts, int64(count))
}

func cut[T any](items *[]T, longest int, wasCut *bool) {
	if len(*items) > longest {
		*items, *wasCut = (*items)[:longest], true
	}
}
