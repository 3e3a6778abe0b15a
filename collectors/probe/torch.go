package probe

import (
	"encoding/binary"
	"strings"
	"unsafe"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Torch is a rank's part in PyTorch.
type Torch struct {
	// Joined is set from the start of init_process_group, and HasGroup once one is followed.
	Joined, HasGroup bool
	// Alone says that nothing is recorded, as its world has no other rank.
	Alone bool
	// Failed says that its last operation ended in an error.
	Failed bool
	// Message is that operation, if it was a send or a receive.
	Message wire.FailedMessage
	// Closed says that it has destroyed a group, and issued nothing since.
	Closed bool
	// World is not 0 if its ranks are a launch of their own, which it then names.
	World uint64
	// Run is what was given to MarkRun, or 0.
	Run uint64
}

func torchOf(raw *layout.Torch) Torch {
	var message wire.FailedMessage
	if raw.Failed != 0 && raw.FailedComm != 0 {
		message = wire.FailedMessage{Comm: wire.CommID(raw.FailedComm), Peer: max(raw.FailedPeer, wire.None), Awaited: raw.Awaited != 0}
	}
	return Torch{raw.Joined != 0, raw.Backends != 0, raw.Alone != 0, raw.Failed != 0, message, raw.Closed != 0, raw.World, raw.Run}
}

// librariesOf is "Open MPI v4.1.4, PyTorch 2.13.0", or as much of that as the rank has started.
func librariesOf(h *header) string {
	names := libraryName(text(h.Library[:]))
	if h.Torch.Joined != 0 {
		names += ", " + calls.TorchLibrary + " " + text(h.Torch.Version[:])
	}
	return strings.Trim(names, ", ")
}

func doubtsOf(raw *layout.Torch) (doubts wire.Doubts) {
	if raw.Backends&layout.BackendNCCL != 0 {
		doubts |= wire.OnGPU
	}
	if raw.Unseen != 0 {
		doubts |= wire.UnseenWork
	}
	return doubts
}

// MarkRun sets Torch.Run, for the next collector.
func (p *Page) MarkRun(run uint64) error {
	return p.write(layout.TorchOffset+int64(unsafe.Offsetof(layout.Torch{}.Run)), binary.LittleEndian.AppendUint64(nil, run)...)
}

// Traceback is the end of the one that the rank has handed to its parent, if any.
func (p *Page) Traceback() string {
	header, err := p.header()
	if err != nil {
		return ""
	}
	text := make([]byte, min(header.Torch.TracebackSize, layout.KeptOutput))
	if read(p.file, layout.TracebackOffset, text) != nil {
		return ""
	}
	return string(text)
}

// oldestWork returns the first of the chosen operations of PyTorch's that are unfinished, or nil.
func (t *tables) oldestWork(chosen func(*layout.Request) bool) *wire.Op {
	ops := t.requested(func(r *layout.Request) bool {
		return isActive(r) && callAt(r.Call).Runtime == calls.Torch && chosen(r)
	}, true)
	if len(ops) == 0 {
		return nil
	}
	return &ops[0]
}

// WaitFor has a thread wait for an operation of PyTorch's, or for nothing if that is nil. Its
// Changes then differs with the operation, since other threads complete them.
func (t *Thread) WaitFor(op *wire.Op) {
	t.Call, t.Kind, t.Ops, t.Inside = "", wire.NoKind, nil, op != nil
	if op == nil {
		return
	}
	t.Call, t.Kind, t.Ops, t.Changes = op.Call, op.Kind, []wire.Op{*op}, t.Changes+(op.Position+uint64(op.Peer)+uint64(op.Comm)+3)<<32
	if op.Position > 0 {
		t.Comm, t.Position = op.Comm, op.Position
	}
}
