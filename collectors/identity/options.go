package identity

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// OptedOut reports whether the user has asked not to be watched.
func (e Env) OptedOut() bool {
	value := e[e.OptOutVariable()]
	return value != "" && value != "0"
}

// TurnedOff reports whether a variable that is on by default has been given any other value.
func (e Env) TurnedOff(name string) bool {
	return !slices.Contains([]string{"", "on", "1", "true", "yes"}, strings.ToLower(e[name]))
}

// OptOutVariable names the variable that OptedOut goes by.
func (e Env) OptOutVariable() string {
	if e[VarDisable] == "" {
		return VarSrunDisable
	}
	return VarDisable
}

// ParseProgress reads the pattern that finds a step's number in a line of
// output. It returns nil for an empty pattern.
func ParseProgress(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	progress, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("read the progress pattern: %w", err)
	}
	if progress.NumSubexp() != 1 {
		return nil, fmt.Errorf(`the progress pattern has %d groups, and needs one around the number, as in 'step (\d+)'`, progress.NumSubexp())
	}
	return progress, nil
}

// DefaultCluster names the cluster when neither the site nor a scheduler does.
const DefaultCluster = "default"

// WithOptions adds to a job what the site and the user have set for it.
func (e Env) WithOptions(job wire.Job) wire.Job {
	job.Cluster = cmp.Or(e[VarCluster], job.Cluster, DefaultCluster)
	if name := e[VarName]; name != "" {
		job.Name, job.Named = name, true
	}
	job.StallAfter, _ = e.threshold(VarStallAfter) // Ignored has the errors
	job.HungAfter, _ = e.threshold(VarHungAfter)
	job.BusyAfter, _ = e.threshold(VarBusyAfter)
	pattern, _ := ParseProgress(e[VarProgress])
	job.CountsSteps, job.NoMail = pattern != nil, e.TurnedOff(VarMail)
	return job
}

// threshold is zero, for the server's own, unless the variable holds a length of time.
func (e Env) threshold(name string) (time.Duration, error) {
	if e[name] == "" {
		return 0, nil
	}
	return units.ParseDuration(e[name])
}

// Ignored says which of the job's own settings cannot be read. `run` refuses
// those, but under a hook the job must go on without them.
func (e Env) Ignored() string {
	var said []string
	note := func(name string, err error) {
		if err != nil {
			said = append(said, fmt.Sprintf("%s is ignored: %v.", name, err))
		}
	}
	for _, name := range []string{VarStallAfter, VarHungAfter, VarBusyAfter} {
		_, err := e.threshold(name)
		note(name, err)
	}
	_, err := ParseProgress(e[VarProgress])
	note(VarProgress, err)
	return strings.Join(said, " ")
}
