package explain

import (
	"regexp"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
)

// Borne is the summary of a past moment at which ranks waited long and the verdict was ok. History does not say why it was.
const Borne = "Some ranks had waited long, and this was not judged to be a hold-up."

// Unjudged is the verdict on a past moment at which no server ran.
func Unjudged() api.Verdict {
	return api.Verdict{
		Health: api.Unknown, Kind: api.NoTrouble,
		Summary: "The server was down, so this moment was not judged. The ranks are shown as their nodes reported them afterwards.",
	}
}

// lasting matches how a summary says for how long something has been so.
var lasting = regexp.MustCompile(`\b(waited|polled|for|ended) (\d+ (?:s|min|h \d+ min|d \d+ h))\b`)

// Later returns the summary of a hold-up as it reads once that has gone on for a while longer.
func Later(summary string, elapsed time.Duration) string {
	return lasting.ReplaceAllStringFunc(summary, func(phrase string) string {
		verb, span, _ := strings.Cut(phrase, " ")
		lasted, _ := units.ParseDuration(strings.NewReplacer(" ", "", "min", "m").Replace(span)) // as lasting has checked
		return verb + " " + units.Span(lasted+elapsed)
	})
}
