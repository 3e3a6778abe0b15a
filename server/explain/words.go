package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// How much a sentence lists before it only counts.
const rangesShown = 4

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// agree picks the word that agrees in number with the ranks.
func agree(ranks rankset.Set, one, many string) string { return pick(ranks.Len() > 1, many, one) }

func is(ranks rankset.Set) string  { return agree(ranks, "is", "are") }
func has(ranks rankset.Set) string { return agree(ranks, "has", "have") }

func capital(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// named is "rank 2", "ranks 0-1,3", or "parent rank 0 and spawned rank 1".
func (w *writer) named(ranks rankset.Set) string {
	var names []string
	for n, part := range w.Parts {
		own := part.Own(ranks)
		switch name := own.Named(rangesShown); {
		case own.Empty():
		case !part.Spawned:
			names = append(names, "parent "+name)
		case len(w.Parts) > 2:
			names = append(names, fmt.Sprintf("%s of spawned launch %d", name, n))
		default:
			names = append(names, "spawned "+name)
		}
	}
	return cmp.Or(strings.Join(names, " and "), ranks.Named(rangesShown))
}

func (w *writer) one(rank int32) string { return w.named(rankset.Of(rank)) }

func bytes(n int64) string {
	return humanize.Comma(max(n, -n)) + pick(max(n, -n) == 1, " byte", " bytes")
}

// everyRank is "all 4 ranks".
func everyRank(size int) string {
	return pick(size == 2, "both ranks", fmt.Sprintf("all %d ranks", size))
}

// placed is "rank 2 (n3)".
func (w *writer) placed(ranks rankset.Set) string {
	if nodes := w.Nodes(ranks); len(nodes) > 0 {
		return fmt.Sprintf("%s (%s)", w.named(ranks), api.Listed(nodes))
	}
	return w.named(ranks)
}

// call is "MPI_Allreduce #1207 on MPI_COMM_WORLD at solver.f90:88".
func (w *writer) call(rank int32) string {
	r := w.Rank(rank)
	switch {
	case r.Ordered:
		return fmt.Sprintf("%s #%d on %s%s", r.Call, r.Position, w.CommName(rank, r.Comm), api.At(r.Site))
	case len(r.Ops) == 1 && r.Ops[0].Kind == wire.Collective && r.Ops[0].Position > 0:
		return r.Call + api.At(r.Site) + " on its " + w.collective(rank, &r.Ops[0]) + posted(&r.Ops[0])
	}
	return r.Call + api.At(r.Site)
}

// posted is " (posted at a.c:9)", for the operation of a request.
func posted(op *wire.Op) string {
	return pick(api.At(op.Site) == "", "", " (posted"+api.At(op.Site)+")")
}

func (w *writer) collective(rank int32, op *wire.Op) string {
	return fmt.Sprintf("%s #%d on %s", op.Call, op.Position, w.CommName(rank, op.Comm))
}

// tag is " with tag 5 on team", for a message.
func (w *writer) tag(rank int32, op *wire.Op) (text string) {
	if op.Tag >= 0 {
		text = fmt.Sprintf(" with tag %d", op.Tag)
	}
	if op.Comm != wire.World && op.Comm != 0 {
		text += " on " + w.CommName(rank, op.Comm)
	}
	return text + posted(op)
}
