package wire

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// Limits of a StackReport.
const (
	MaxStackReport  = 4 << 20  // bytes as sent
	maxStackText    = 32 << 20 // bytes once unpacked
	MaxStackFrames  = 256      // of one thread
	MaxStackThreads = 512      // of one rank
	MaxUnflushed    = 4096     // bytes of one stream
)

// Orders answers a GET of PathOrders?after=ID, where ID is that of the last
// order that the collector has seen, or 0. It is empty if none came in time.
type Orders struct {
	Orders []Order `json:"orders"`
}

// Order asks for the stacks of one launch's ranks.
type Order struct {
	ID      int64         `json:"id"`
	Launch  string        `json:"launch"`
	Samples int           `json:"samples"`
	Gap     time.Duration `json:"gap_ns"` // between samples
}

// StackReport answers an Order for one node.
type StackReport struct {
	Order  int64
	Node   string
	Stacks []Stack
}

// Reasons that a rank has no stack.
const (
	StackExited    = "exited"
	StackForbidden = "tracing forbidden"
	StackInKernel  = "in the kernel"
	StackNodeLost  = "node lost"
	StackNoAnswer  = "no answer in time"
	StackUnknown   = "never reported"
)

// Stack is one rank's stacks, or the reason that there are none.
type Stack struct {
	Rank int32 `json:"rank"`
	// Threads starts with the one that speaks for the rank: the first that is
	// in a call, or else the main thread. It ends with the main threads of its children.
	Threads []ThreadStack `json:"threads,omitempty"`
	Missing string        `json:"missing,omitempty"`
	Detail  string        `json:"detail,omitempty"` // more about Missing
	// Note says what the stacks lack, and why.
	Note string `json:"note,omitempty"`
	// Stdout and Stderr end what the rank has printed, and C's stdio or Python still holds.
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
}

// ThreadStack is the stack of one thread in the last of several samples.
type ThreadStack struct {
	TID    int32        `json:"tid"`
	State  ProcState    `json:"state,omitempty"`
	Frames []StackFrame `json:"-"`     // innermost first
	Trace  int          `json:"trace"` // stands for Frames in an encoded report
	// Moving counts the innermost frames that were not the same function in all Samples.
	Moving  int `json:"moving,omitempty"`
	Samples int `json:"samples"`
	// Partial is set if the outermost frames could not be found.
	Partial bool `json:"partial,omitempty"`
	// GIL is set if the thread holds Python's lock.
	GIL bool `json:"gil,omitempty"`
	// Child is what the thread's process is to the rank, if it is not the rank itself.
	Child string `json:"child,omitempty"`
}

// StackFrame is one function on a stack.
type StackFrame struct {
	Site
	Language Language `json:"language,omitempty" doc:"Absent for native code"`
	Module   string   `json:"module,omitempty"`
	// Call is the name of the call, on the frame by which the application entered MPI
	// or torch.distributed.
	Call string `json:"call,omitempty"`
}

// Language is what runs a frame: the processor, or an interpreter of that name.
type Language string

// The languages. A frame that names none is native.
const (
	Native Language = ""
	Python Language = "python"
)

// SignalFrame is the Function of the frame between a signal's handler and the
// code that it interrupted.
const SignalFrame = "<signal handler called>"

// packedReport names each frame and each list of frames once, since most ranks
// of a node are in the same place.
type packedReport struct {
	Order  int64        `json:"order"`
	Node   string       `json:"node"`
	Frames []StackFrame `json:"frames"`
	Traces [][]byte     `json:"traces"` // indexes of Frames, as unsigned varints
	Stacks []Stack      `json:"stacks"`
}

// EncodeStacks writes a report as gzipped JSON.
func EncodeStacks(report StackReport) ([]byte, error) {
	packed := packedReport{Order: report.Order, Node: report.Node}
	frames, traces := map[StackFrame]int{}, map[string]int{}
	for _, stack := range report.Stacks {
		stack.Threads = append([]ThreadStack(nil), stack.Threads...)
		for i := range stack.Threads {
			stack.Threads[i].Trace = packed.addTrace(stack.Threads[i].Frames, frames, traces)
		}
		packed.Stacks = append(packed.Stacks, stack)
	}
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	if err := errors.Join(json.NewEncoder(zipper).Encode(packed), zipper.Close()); err != nil {
		return nil, fmt.Errorf("encode stacks: %w", err)
	}
	return out.Bytes(), nil
}

func (p *packedReport) addTrace(stack []StackFrame, frames map[StackFrame]int, traces map[string]int) int {
	var trace []byte
	for _, frame := range stack {
		index, known := frames[frame]
		if !known {
			index = len(p.Frames)
			frames[frame] = index
			p.Frames = append(p.Frames, frame)
		}
		trace = binary.AppendUvarint(trace, uint64(index))
	}
	index, known := traces[string(trace)]
	if !known {
		index = len(p.Traces)
		traces[string(trace)] = index
		p.Traces = append(p.Traces, trace)
	}
	return index
}

// DecodeStacks reads and checks a report. Threads in the same place share one
// slice of frames.
func DecodeStacks(data []byte) (StackReport, error) {
	packed, err := unpackReport(data)
	if err != nil {
		return StackReport{}, fmt.Errorf("decode stacks: %w", err)
	}
	traces, err := packed.expandTraces()
	if err != nil {
		return StackReport{}, fmt.Errorf("decode stacks: %w", err)
	}
	for _, stack := range packed.Stacks {
		if err := stack.link(traces); err != nil {
			return StackReport{}, fmt.Errorf("decode stacks: rank %d: %w", stack.Rank, err)
		}
	}
	return StackReport{Order: packed.Order, Node: packed.Node, Stacks: packed.Stacks}, nil
}

func unpackReport(data []byte) (packed packedReport, err error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return packed, err
	}
	text, err := io.ReadAll(io.LimitReader(unzipper, maxStackText+1))
	if err != nil {
		return packed, err
	}
	// An element of a list can take a hundred times the memory of its text.
	if len(text) > maxStackText || bytes.Count(text, []byte(",")) > maxStackText/64 {
		return packed, fmt.Errorf("the report unpacks to more than %d bytes", maxStackText)
	}
	return packed, json.Unmarshal(text, &packed)
}

func (p *packedReport) expandTraces() ([][]StackFrame, error) {
	const maxFrames = 1 << 20
	total := 0
	traces := make([][]StackFrame, len(p.Traces))
	for i, trace := range p.Traces {
		traces[i] = make([]StackFrame, 0, min(len(trace), MaxStackFrames))
		for len(trace) > 0 {
			index, size := binary.Uvarint(trace)
			if size <= 0 || index >= uint64(len(p.Frames)) {
				return nil, fmt.Errorf("frame %d is not in the report", index)
			}
			if total++; len(traces[i]) == MaxStackFrames || total > maxFrames {
				return nil, fmt.Errorf("more than %d frames in a stack, or %d in all", MaxStackFrames, maxFrames)
			}
			traces[i], trace = append(traces[i], p.Frames[index]), trace[size:]
		}
	}
	return traces, nil
}

func (s Stack) link(traces [][]StackFrame) error {
	switch {
	case s.Rank < 0:
		return errors.New("a rank cannot be negative")
	case len(s.Threads) > MaxStackThreads:
		return fmt.Errorf("more than %d threads", MaxStackThreads)
	case len(s.Stdout) > MaxUnflushed || len(s.Stderr) > MaxUnflushed:
		return fmt.Errorf("more than %d bytes of unflushed text", MaxUnflushed)
	}
	for i := range s.Threads {
		thread := &s.Threads[i]
		if thread.Trace < 0 || thread.Trace >= len(traces) {
			return fmt.Errorf("trace %d is not in the report", thread.Trace)
		}
		thread.Frames, thread.Trace = traces[thread.Trace], 0
		if thread.Moving < 0 || thread.Moving > len(thread.Frames) {
			return fmt.Errorf("%d of %d frames cannot be moving", thread.Moving, len(thread.Frames))
		}
	}
	return nil
}
