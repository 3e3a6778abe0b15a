// Package hook makes the scripts with which a site has every job watched, and
// answers them when they run.
//
// A script is the part that must never fail, so it does little: it asks
// `rankwatch hook exports` which variables to set, and sets none if that goes wrong.
// It then tells the server why the job runs unwatched.
package hook

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/munge"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// ask is the part that all hooks share.
//
//go:embed ask.sh
var ask string

// Settings are what a script is made with.
type Settings struct {
	Binary string // rankwatch, as the nodes see it
	Chain  string // the site's existing hook, or ""
	// Defaults are NAME=value pairs for jobs that have not set them. Anyone can
	// read them, so they hold no token.
	Defaults []string
	// Endpoint has the same for what a config file names. The script needs them only
	// when rankwatch cannot start, and so cannot read that file.
	Endpoint []string
}

// Script fills in a scheduler's hook.
func Script(hook scheduler.Hook, settings Settings) (string, error) {
	for _, path := range []string{settings.Binary, settings.Chain} {
		if path != "" && !filepath.IsAbs(path) {
			return "", fmt.Errorf("%s is not a full path, and a hook runs in the job's folder", path)
		}
	}
	return strings.NewReplacer(
		"@binary", scheduler.Quote(settings.Binary), "@chain", scheduler.Quote(settings.Chain),
		"@defaults", list(settings.Defaults), "@endpoint", list(settings.Endpoint),
		"@spare_tasks", strconv.Itoa(probe.SpareTasks), "@collector_mib", strconv.Itoa(probe.CollectorMiB),
		"@purpose", scheduler.Quote(munge.Purpose), "@hello", wire.PathHello, "# @job", readJob(),
	).Replace(strings.Replace(hook.Script, "# @ask\n", ask, 1)), nil
}

// readJob is all.Job in bash. A hook runs only in a job, so the last scheduler needs no test.
func readJob() (text string) {
	for i, s := range all.Schedulers {
		hook := s.Info().Hook
		switch i {
		case 0:
			text += "if " + hook.InJob + "; then"
		case len(all.Schedulers) - 1:
			text += "else"
		default:
			text += "elif " + hook.InJob + "; then"
		}
		text += strings.ReplaceAll("\n"+hook.ReadJob, "\n", "\n\t\t") + "\n\t"
	}
	return text + "fi"
}

func list(items []string) (text string) {
	for _, item := range items {
		text += "\n\t" + scheduler.Quote(item)
	}
	return text + "\n"
}

var (
	settingLines = regexp.MustCompile(`(?ms)^(rankwatch|chain|defaults|endpoint)=('.*?'|\(.*?^\))$`)
	quotedLine   = regexp.MustCompile(`(?m)^\t?'(.*)'$`)
)

// SettingsOf returns what a script was made with. Binary is empty unless Script made it.
func SettingsOf(script string) Settings {
	found := map[string][]string{}
	for _, setting := range settingLines.FindAllStringSubmatch(script, -1) {
		for _, item := range quotedLine.FindAllStringSubmatch(setting[2], -1) {
			found[setting[1]] = append(found[setting[1]], strings.ReplaceAll(item[1], `'\''`, "'"))
		}
	}
	return Settings{
		Binary: strings.Join(found["rankwatch"], ""), Chain: strings.Join(found["chain"], ""),
		Defaults: found["defaults"], Endpoint: found["endpoint"],
	}
}

// ReadSettings is SettingsOf for a file that must be such a script.
func ReadSettings(path string) (Settings, error) {
	script, err := os.ReadFile(path)
	if err != nil {
		return Settings{}, fmt.Errorf("read the hook: %w", err)
	}
	settings := SettingsOf(string(script))
	if settings.Binary == "" || !filepath.IsAbs(path) {
		return Settings{}, fmt.Errorf("%s is not the full path of a script from `rankwatch hook slurm`", path)
	}
	return settings, nil
}
