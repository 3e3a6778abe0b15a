package efficiency

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

// How much a sentence lists before it only counts.
const rangesShown = 4

func agree(ranks rankset.Set, one, many string) string {
	return english.PluralWord(ranks.Len(), one, many)
}

func count(n int, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, thing, "")
}

func decimal(n float64) string { return humanize.Commaf(math.Round(10*n) / 10) }

func size(mebibytes float64) string { return humanize.IBytes(uint64(mebibytes * (1 << 20))) }

// placed is "rank 2 (n3)".
func placed(f api.Finding) string {
	return f.Ranks.Named(rangesShown) + " (" + api.Listed(f.Nodes) + ")"
}

// loses is "Rank 2 (n3) loses 40% of its time".
func loses(f api.Finding) string {
	return fmt.Sprintf("R%s %s %s of %s time", placed(f)[1:], agree(f.Ranks, "loses", "lose"), api.Percent(f.Share), agree(f.Ranks, "its", "their"))
}
