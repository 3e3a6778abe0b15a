package read

import (
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// holds is true if a text has the search's in it, whatever the case. In the C locale
// Postgres knows only ASCII's, so it is told of the other letters that are sought.
func holds(text string) string {
	return `strpos(translate(lower(` + text + `), @capitals, @small), @sought) > 0`
}

// onNode is true of a job that has run on the host that an argument names.
func onNode(argument string) string {
	names := "ARRAY[@" + argument + ", @" + argument + "_short]::text[]"
	return `(nodes && ` + names + ` OR id IN (
		SELECT l.job_id FROM launches l JOIN launch_nodes n ON n.launch_id = l.id WHERE n.node = ANY (` + names + `)))`
}

func nodeArgs(argument, host string) pgx.NamedArgs {
	return pgx.NamedArgs{argument: host, argument + "_short": wire.ShortHost(strings.ToLower(host))}
}

// jobFits is true of the jobs that a search finds. It needs searchArgs.
var jobFits = `(` + holds(`name || ' ' || owner || ' ' || account`) + ` OR ` + onNode("host") + `
	OR @id_kind IN ('', scheduler) AND @id_text <> '' AND (scheduler_id = @id_text OR starts_with(scheduler_id, @id_text || '_'))
	OR @id_kind IN ('', 'job') AND id::text = @id_text)`

func searchArgs(search string) pgx.NamedArgs {
	args, sought := nodeArgs("host", search), strings.ToLower(search)
	var capitals, small []rune
	for _, letter := range sought {
		for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
			if other > unicode.MaxASCII && unicode.ToLower(other) == letter {
				capitals, small = append(capitals, other), append(small, letter)
			}
		}
	}
	args["sought"], args["capitals"], args["small"] = sought, string(capitals), string(small)
	args["id_kind"], args["id_text"] = splitID(search)
	return args
}

// splitID reads an id as pages and addresses write it: "Slurm 12", "slurm:12" or "job 12". Anything else is an id of no kind.
func splitID(search string) (kind, id string) {
	i := strings.LastIndexAny(search, " :")
	words := strings.TrimRight(search[:max(i, 0)], " :")
	if strings.EqualFold(words, "job") {
		return "job", search[i+1:]
	}
	for _, name := range all.Names() {
		if strings.EqualFold(words, name) || strings.EqualFold(words, all.Info(wire.Scheduler(name)).Title) {
			return name, search[i+1:]
		}
	}
	return "", search
}
