package steps

import (
	"strings"
	"sync"
)

// trust is how surely a number is a count of progress, by what its line says.
type trust uint8

const (
	unnamed  trust = iota // an integer, and no more is known
	timed                 // simulated time, or a percentage
	numbered              // "iteration 7", "7/100"
	stepped               // "step 7"
	given                 // by the job's pattern
)

// name is what a word says of the number after it.
type name struct {
	trust trust
	unit  string
}

type traits uint8

const (
	// troubled lines count retries and waits, which are no progress.
	troubled traits = 1 << iota
	// closing lines say that the steps are over, or something else begins.
	closing
	// measure is a word beside a number that measures something else.
	measure
	// qualifier is a word before a name that makes it something else: "wall time", "max steps".
	qualifier
	notANumber
	share // says what a percentage is of
)

type word struct {
	name
	traits traits
}

var words = sync.OnceValue(func() map[string]word {
	all := map[string]word{}
	for list, n := range map[string]name{
		"step timestep tstep nstep istep itime": {stepped, "step"},
		"cycle ncycle icycle":                   {stepped, "cycle"},
		"epoch":                                 {stepped, "epoch"},
		"iteration iter itr it":                 {numbered, "iteration"},
		"batch":                                 {numbered, "batch"},
		"generation":                            {numbered, "generation"},
		"sweep":                                 {numbered, "sweep"},
		"round":                                 {numbered, "round"},
		"pass":                                  {numbered, "pass"},
		"frame":                                 {numbered, "frame"},
		"time t simtime":                        {timed, "time"},
	} {
		for text := range strings.FieldsSeq(list) {
			all[text] = word{name: n}
		}
	}
	for trait, list := range map[traits]string{
		troubled: "again alive attempt cannot fail failed halved halving heartbeat no not poll polling reducing rejected retries retry " +
			"retrying sleeping still timeout trial try trying unable wait waited waiting warn warning",
		closing: "begin beginning complete completed converged done end final finished post postprocessing starting total",
		measure: "b byte bytes gb gib h heap kb kib mb mem memory mib min minutes ms pid port rank rss s sec seconds secs us",
		qualifier: "clock cpu elapsed every exec execution max per real remaining retry run sys system total " +
			"trial user wall",
		notANumber: "inf infinity nan",
		share:      "complete completed done progress",
	} {
		for text := range strings.FieldsSeq(list) {
			all[text] = word{all[text].name, all[text].traits | trait}
		}
	}
	return all
})
