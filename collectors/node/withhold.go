package node

import (
	"slices"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/redact"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Why a stream stays on the node. Each follows "The stdout of rank 2". A withheld stream
// still counts as a sign of life, and is read for steps.
const (
	whyOff    = "is left out, as output is turned off."
	whyPiped  = "is piped on to another program, so it is taken for data, and left out."
	whyUnseen = "is left out: its launcher is not watched, and may be piping it on. To have it stored, start that with rankwatch run."
	whyBinary = "is binary, and is left out."

	whyTapped      = "goes to the launcher's own file or terminal, so it is captured as Python writes it, without what C and C++ print."
	hasBinaryParts = "has binary parts, which are left out."
)

func (r *rank) withhold(env identity.Env, off bool) {
	for i, which := range []wire.Stream{wire.Stdout, wire.Stderr} {
		s, fate := &r.streams[i], env.Fate(which)
		throughLauncher := !slices.Contains([]probe.Route{probe.File, probe.SharedFile, probe.UnreadFile, probe.Tapped}, s.ring.Route)
		switch {
		case off || endpoint.IsOff(env[endpoint.OutputVariable]):
			s.withheld = whyOff
		case throughLauncher && fate == identity.Piped:
			s.withheld = whyPiped
		case throughLauncher && fate == identity.Unseen && which == wire.Stdout:
			s.withheld = whyUnseen
		}
	}
}

// sendable returns the parts of a chunk of the rank's that may leave the node.
func (r *rank) sendable(chunk wire.Chunk) []wire.Chunk {
	s := &r.streams[chunk.Stream-1]
	if s.withheld == "" && (s.ring.Binary || chunk.Offset == s.base && redact.StartsBinary(chunk.Data) || redact.HasArchive(chunk.Data)) {
		s.withheld = whyBinary
		_ = r.page.MarkBinary(chunk.Stream) // the page may have been removed
	}
	from, to := 0, len(chunk.Data)
	switch {
	case s.withheld == "":
		from, to = s.scanner.Binary(chunk.Data)
		s.binaryParts = s.binaryParts || to > 0
	case !s.sent || !chunk.Last:
		return nil
	}
	s.sent = true
	before, after := chunk, chunk
	before.Data, before.Last = chunk.Data[:from], false
	after.Data, after.Offset = chunk.Data[to:], chunk.Offset+int64(to)
	if from == 0 {
		return []wire.Chunk{after}
	}
	return []wire.Chunk{before, after}
}
