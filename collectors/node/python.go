package node

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/python"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// A process that runs no Python is asked again after as long as it has been watched, up to this.
	longestUnasked = time.Minute
	// pythonPatience is how long a sample waits for an interpreter to be read.
	pythonPatience = 50 * time.Millisecond
	// rereadAfter is how often that is while all its threads stay in their calls.
	rereadAfter = 5 * time.Second
	// A rank that has made no call is read less often as it gets older, by this factor.
	ageOverPause = 60
	maxChildren  = 64
)

// interpreters are those of a rank and its children. Reading a process can block, so they are handed to
// a goroutine, which hands them back.
type interpreters struct {
	table *symbols.Table
	byPID map[int]*python.Interpreter // nil for a process that has none
}

// pythonView is what Python was doing in a rank at one moment.
type pythonView struct {
	interpreters *interpreters
	pid          int
	// isPython is set even if the interpreter cannot be read, and then read is not.
	isPython, read bool
	threads        []python.Thread
	children       []pythonChild
	// changes has that of each thread in the page, before and after it was read, if they were the same.
	changes map[int32]uint64
}

type pythonChild struct {
	pid  int
	role string
	idle bool
	site wire.Site
}

// pythonWatch follows a rank's interpreter, if it has one.
type pythonWatch struct {
	view          pythonView
	answer        chan pythonView
	since, readAt time.Duration
	phase         wire.Phase

	// examined is how much the rank had written when it was searched for an exception, plus one.
	examined  int64
	exception string
	raisedAt  wire.Site
}

func (v *pythonView) stack(tid int32) python.Stack {
	if i := slices.IndexFunc(v.threads, func(t python.Thread) bool { return t.TID == int(tid) }); i >= 0 {
		return v.threads[i].Frames
	}
	return nil
}

// isOf reports whether a thread has stood still since before the view was taken.
func (v *pythonView) isOf(thread probe.Thread) bool {
	changes, known := v.changes[thread.TID]
	return known && changes == thread.Changes
}

// lookAtPython brings the view up to date, as far as this sample needs it.
func (r *rank) lookAtPython(snapshot probe.Snapshot, full bool, table *symbols.Table, now time.Duration) {
	w, pid := &r.python, r.vitals.PID()
	if w.view.pid != pid {
		*w = pythonWatch{view: pythonView{interpreters: &interpreters{table, map[int]*python.Interpreter{}}, pid: pid}, since: now}
	}
	patience := time.Duration(0)
	if w.answer == nil && w.isDue(snapshot, full, now) {
		view, answer, page := w.view, make(chan pythonView, 1), r.page
		if r.corrupt {
			page = nil
		}
		withChildren := full && r.beat.Call == "" && r.beat.For > 0
		hasChild := r.beat.Detail.Relative(wire.Child) != nil
		go func() { answer <- view.next(page, snapshot.Threads, withChildren, hasChild) }()
		if w.answer, w.readAt, w.phase = answer, now, snapshot.Phase; view.isPython {
			patience = pythonPatience
		}
	}
	if len(w.answer) == 0 && patience == 0 {
		return
	}
	select {
	case w.view = <-w.answer:
		w.answer = nil
	case <-time.After(max(patience, time.Millisecond)):
		w.view.threads, w.view.children, w.view.read = nil, nil, false
	}
}

func (w *pythonWatch) isDue(snapshot probe.Snapshot, full bool, now time.Duration) bool {
	if !w.view.read && w.view.interpreters.byPID[w.view.pid] == nil {
		return snapshot.Phase != w.phase || now-w.readAt >= min(w.readAt-w.since, longestUnasked)
	}
	if len(snapshot.Threads) == 0 { // it has no parallel runtime yet, and may never have
		return now-w.readAt >= min((now-w.since)/ageOverPause, rereadAfter)
	}
	moved := slices.ContainsFunc(snapshot.Threads, func(t probe.Thread) bool { return t.Call != "" && !w.view.isOf(t) })
	outside := slices.ContainsFunc(snapshot.Threads, func(t probe.Thread) bool { return !t.Inside })
	return moved || full && (outside || now-w.readAt >= rereadAfter)
}

func (v pythonView) next(page *page, before []probe.Thread, withChildren, hasChild bool) pythonView {
	next := pythonView{interpreters: v.interpreters, pid: v.pid, changes: map[int32]uint64{}}
	if v.interpreters.byPID[v.pid] == nil {
		delete(v.interpreters.byPID, v.pid)
	}
	var err error
	next.threads, err = v.interpreters.threads(v.pid)
	if next.isPython, next.read = !errors.Is(err, python.ErrNotPython), err == nil; !next.read {
		return next
	}
	if page != nil {
		after, _ := page.Snapshot(false) // a corrupt page has no threads
		for _, thread := range after.Threads {
			if slices.ContainsFunc(before, func(t probe.Thread) bool { return t.TID == thread.TID && t.Changes == thread.Changes }) {
				next.changes[thread.TID] = thread.Changes
			}
		}
	}
	if withChildren && (hasChild || next.stack(int32(v.pid)).AwaitsChildren()) {
		next.children = v.interpreters.children(v.pid)
	}
	return next
}

func (i *interpreters) threads(pid int) ([]python.Thread, error) {
	interpreter, asked := i.byPID[pid]
	if !asked {
		process, err := i.table.Process(pid)
		if err != nil {
			return nil, python.ErrNotPython
		}
		if i.byPID[pid], err = python.Find(process, pid); err != nil {
			return nil, err
		}
		interpreter = i.byPID[pid]
	}
	if interpreter == nil {
		return nil, python.ErrNotPython
	}
	threads, err := interpreter.Threads()
	if err != nil { // it may have run another program
		delete(i.byPID, pid)
	}
	return threads, err
}

func (i *interpreters) children(pid int) (children []pythonChild) {
	pids := proc.Descendants(pid, maxChildren)
	for known := range i.byPID {
		if known != pid && !slices.Contains(pids, known) {
			delete(i.byPID, known)
		}
	}
	for _, pid := range pids {
		view, child := pythonView{}, pythonChild{pid: pid}
		view.threads, _ = i.threads(pid) // then it is a program like any other
		stack := view.stack(int32(pid)).SinceFork()
		child.role, child.idle = stack.Role()
		child.site = stack.Site()
		children = append(children, child)
	}
	return children
}

// awaited lists the children that have the work for which the main thread waits, if Python shows that.
func (v *pythonView) awaited() (pids []int) {
	if !v.stack(int32(v.pid)).AwaitsChildren() {
		return nil
	}
	// A wait for a future or a queue need not be for any process, so only a library's workers count.
	for _, child := range v.children {
		if child.role != "" && !child.idle {
			pids = append(pids, child.pid)
		}
	}
	return pids
}

// locate gives a thread its Python line, unless it has a line of compiled code of the user's.
func (v *pythonView) locate(thread *wire.Thread, seen probe.Thread) {
	stack := v.stack(thread.TID)
	if len(stack) == 0 && thread.Call != "" && calls.Named(thread.Call).Runtime == calls.Torch {
		stack = v.stack(int32(v.pid)) // autograd's threads work for the one that has called backward
	}
	switch site := stack.Site(); {
	case site.Line == 0:
	case thread.Call == "":
		thread.Site, thread.Here = site, true
	case thread.Site.Line > 0:
	case thread.Polling: // it may be at any line of its loop
		if thread.For > 0 {
			thread.Site = wire.Site{Function: site.Function, File: site.File}
		}
	case v.isOf(seen) && seen.Inside, seen.Inferred, stack[0].Is("torch/distributed/distributed_c10d.py", thread.Call):
		thread.Site = site
	}
}

// addPython adds what only the interpreter tells to a heartbeat's detail.
func (r *rank) addPython(beat *wire.Rank, snapshot probe.Snapshot, table *symbols.Table) {
	w, d := &r.python, beat.Detail
	if d == nil || !d.Full || beat.State.Gone() {
		return
	}
	if beat.Torch {
		d.MultiThreaded = d.MultiThreaded || !w.view.read || slices.ContainsFunc(w.view.threads, func(t python.Thread) bool {
			return t.Frames.HasOwnCode() && !slices.ContainsFunc(snapshot.Threads, func(seen probe.Thread) bool { return int(seen.TID) == t.TID })
		})
	}
	if child := d.Relative(wire.Child); child != nil {
		if i := slices.IndexFunc(w.view.children, func(c pythonChild) bool { return c.pid == int(child.PID) }); i >= 0 {
			child.Role, child.Site = w.view.children[i].role, w.view.children[i].site
		}
	}
	// Once the program's own frames have gone, its last words say why.
	if !w.view.read || r.page == nil || w.view.stack(int32(w.view.pid)).Site().Line > 0 {
		return
	}
	if w.examined != r.written()+1 {
		trace := backtrace.Read(cmp.Or(r.page.Traceback(), r.lastWords()))
		_, w.raisedAt = table.Remembered(nil).Backtrace(trace)
		w.examined, w.exception = r.written()+1, trace.Exception
	}
	d.Exception, d.RaisedAt = w.exception, w.raisedAt
}
