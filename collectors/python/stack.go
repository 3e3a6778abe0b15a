package python

import (
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Stack is a thread's frames, innermost first.
type Stack []Frame

// Site is the place that the program's author would look at, or zero.
func (s Stack) Site() wire.Site {
	sites := make([]wire.Site, len(s))
	for i, frame := range s {
		sites[i] = frame.Site
	}
	return backtrace.OwnSite(sites)
}

// HasOwnCode reports whether any frame is not a library's.
func (s Stack) HasOwnCode() bool {
	return slices.ContainsFunc(s, func(f Frame) bool { return !backtrace.IsLibrary(f.File) })
}

// Is reports whether the frame is in a file whose path ends so, and if any are given, in one of the functions.
func (f Frame) Is(file string, functions ...string) bool {
	return strings.HasSuffix(f.File, "/"+file) && (len(functions) == 0 || slices.Contains(functions, f.Function))
}

// SinceFork leaves out the frames that a worker has inherited from the process that forked it.
func (s Stack) SinceFork() Stack {
	if i := slices.IndexFunc(s, func(f Frame) bool { return f.Is("multiprocessing/process.py", "_bootstrap") }); i >= 0 {
		return s[:i+1]
	}
	return s
}

// AwaitsChildren reports whether the program has called a library that waits for other processes.
func (s Stack) AwaitsChildren() bool {
	for _, f := range s {
		if f.Is("torch/utils/data/dataloader.py", "_try_get_data") || f.Is("multiprocessing/pool.py", "wait", "next", "join") ||
			f.Is("multiprocessing/process.py", "join") || f.Is("concurrent/futures/_base.py", "result", "wait", "as_completed") ||
			f.Is("subprocess.py", "wait", "communicate") {
			return true
		}
		if !backtrace.IsLibrary(f.File) {
			break
		}
	}
	return false
}

// Role says what a child's main thread is to its parent, if it is a library's worker, and
// whether it only waits to be given work.
func (s Stack) Role() (role string, idle bool) {
	s = s.SinceFork()
	for i, f := range s {
		switch {
		case f.Is("torch/utils/data/_utils/worker.py", "_worker_loop"):
			role = "DataLoader worker"
		case f.Is("multiprocessing/pool.py", "worker"), f.Is("concurrent/futures/process.py", "_process_worker"):
			role = "pool worker"
		case f.Is("multiprocessing/resource_tracker.py", "main"), f.Is("multiprocessing/forkserver.py", "main"):
			return "multiprocessing helper", true
		default:
			continue
		}
		return role, i > 0 && s[i-1].Is("multiprocessing/queues.py", "get")
	}
	return "", false
}
