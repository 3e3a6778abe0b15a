package stacks

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// torchWaits are libtorch's waits that have no function of torch.distributed around them.
var torchWaits = map[string]string{
	"c10d::Reducer::finalize_backward":       "all_reduce",
	"c10d::ProcessGroupGloo::SendWork::wait": "send",
	"c10d::ProcessGroupGloo::RecvWork::wait": "recv",
	"c10d::Work::wait":                       "collective",
}

// labelTorch is findCall for PyTorch. It also leaves out the probe's own frames, which have no names.
func labelTorch(frames []wire.StackFrame) []wire.StackFrame {
	if slices.ContainsFunc(frames, func(f wire.StackFrame) bool { return f.Call != "" }) {
		return frames
	}
	frames = slices.DeleteFunc(frames, func(f wire.StackFrame) bool { return strings.HasPrefix(f.Function, "librankwatch") })
	for i, f := range slices.Backward(frames) {
		call := torchWaits[f.Function]
		if known := calls.Named(f.Function); known.Runtime == calls.Torch && !known.NamesRequests() && strings.HasSuffix(f.File, "/torch/distributed/distributed_c10d.py") {
			call = f.Function
		}
		if call != "" {
			frames[i].Call = call
			break
		}
	}
	return frames
}

var (
	cudaModule = regexp.MustCompile(`^libcuda(rt)?[-.]`)
	workWait   = regexp.MustCompile(`(Future|FutureWrapper|WorkNCCL)::(wait|synchronize)|^c10d::Reducer::finalize_backward$|^c10d::ProcessGroup\w+::(~|shutdown|waitForPending)`)
)

// AwaitsWork reports whether a thread is where one waits for PyTorch's unfinished operations: in
// CUDA, which holds a caller until its stream has got far enough, or at a future.
func (s *Sampler) AwaitsWork(ctx context.Context, pid, tid int) bool {
	defer s.symbols.Trim()
	sample := s.within(ctx, pid, func(context.Context) Sample {
		reader, done, err := s.newReader(pid)
		if err != nil {
			return Sample{}
		}
		defer done()
		thread, _ := reader.read(tid) // then it has no frames
		return Sample{Threads: []Thread{thread}}
	})
	return len(sample.Threads) > 0 && slices.ContainsFunc(sample.Threads[0].Frames, func(f wire.StackFrame) bool {
		return cudaModule.MatchString(f.Module) || workWait.MatchString(f.Function)
	})
}
