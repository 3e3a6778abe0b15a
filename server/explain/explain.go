// Package explain puts a diagnosis into words.
package explain

import (
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

// Verdict diagnoses a launch, and returns the verdict and each rank's state.
func Verdict(launch diagnose.Launch, now time.Time, limits diagnose.Limits) (api.Verdict, []api.RankState) {
	return diagnose.Judge(launch, now, limits)
}
