// Package parts draws a verdict and its evidence. The pages and the report
// share it, so nothing here needs a script, a server or a database.
package parts

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

const rangesShown = 6

// Number is a count with commas.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count is a number of things: "1 rank", "1,080 ranks".
func Count(n int, thing string) string {
	ending := "s"
	if strings.HasSuffix(thing, "ch") || strings.HasSuffix(thing, "sh") {
		ending = "es"
	}
	return Number(n) + " " + english.PluralWord(n, thing, thing+ending)
}

// Hours is a number of core-hours, with as many decimals as matter.
func Hours(h float64) string {
	switch {
	case h == 0 || h >= 100:
		return Number(int(h))
	case h >= 1:
		return fmt.Sprintf("%.1f", h)
	case h >= 0.01:
		return fmt.Sprintf("%.2f", h)
	default:
		return "< 0.01"
	}
}

// Ranges is a set of ranks, cut short if it is scattered.
func Ranges(ranks rankset.Set) string { return ranks.Brief(rangesShown) }

// Ranks is "rank 2" or "ranks 0-1,3".
func Ranks(ranks rankset.Set) string { return ranks.Named(rangesShown) }

// Names lists the first few names and counts the rest.
func Names(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(names[:most], ", "), Number(len(names)-most))
}

// Capital gives a word of ours a capital first letter.
func Capital[S ~string](word S) string {
	if word == "" {
		return ""
	}
	return strings.ToUpper(string(word[:1])) + string(word[1:])
}

// Headline says in a few words what sort of trouble a job is in.
func Headline(health api.Health, kind api.Kind) string {
	switch {
	case health == api.OK:
		return "Nothing is holding this job up"
	case health == api.Crashed:
		return "A rank died"
	case !health.Alarming():
		return "Cannot tell how this job is doing"
	}
	return cmp.Or(map[api.Kind]string{
		api.MissingRank:        "Waiting for a rank that has not come",
		api.CollectiveMismatch: "Mismatched collectives",
		api.Deadlock:           "Deadlock",
		api.StuckInCollective:  "Stuck inside a collective",
		api.StuckInInit:        "Stuck at start-up",
		api.StuckInFinalize:    "Stuck in MPI_Finalize",
		api.Livelock:           "Busy, but the steps have stopped",
		api.StuckInLauncher:    "The ranks have ended, and the launcher has not",
		api.Silence:            "No sign of life",
	}[kind], "Held up")
}

// HealthWord is a health as a label.
func HealthWord(health api.Health) string {
	if health == api.OK {
		return "OK"
	}
	return Capital(health)
}

// CulpritNodes lists the hosts of the culprits, each once.
func CulpritNodes(verdict api.Verdict) []string {
	var nodes []string
	seen := map[string]bool{}
	for _, role := range verdict.Roles {
		for _, node := range role.Nodes {
			if !seen[node] {
				seen[node] = true
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// First is at most so many items.
func First[T any](items []T, most int) []T { return items[:min(len(items), most)] }
