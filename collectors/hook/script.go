// Package hook makes the scripts with which a site has every job watched, and
// answers them when they run.
//
// A script is the part that must never fail, so it does little: it asks
// `rankwatch hook exports` which variables to set, and sets none if that goes wrong.
package hook

import (
	"embed"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/wire"
)

//go:embed *.sh
var scripts embed.FS

// Settings are what a script is made with.
type Settings struct {
	Binary string // rankwatch, as the nodes see it
	Chain  string // the site's existing hook, or ""
	// Defaults are NAME=value pairs for jobs that have not set them. Anyone can
	// read them, so they hold no token.
	Defaults []string
}

// Script returns the hook for a scheduler.
func Script(scheduler wire.Scheduler, settings Settings) (string, error) {
	if scheduler != wire.Slurm && scheduler != wire.GridEngine {
		return "", fmt.Errorf("there is no hook for %q: the schedulers are slurm and sge", scheduler)
	}
	for _, path := range []string{settings.Binary, settings.Chain} {
		if path != "" && !filepath.IsAbs(path) {
			return "", fmt.Errorf("%s is not a full path, and a hook runs in the job's folder", path)
		}
	}
	script, _ := scripts.ReadFile(string(scheduler) + ".sh") // both are embedded
	ask, _ := scripts.ReadFile("ask.sh")
	defaults := ""
	for _, pair := range settings.Defaults {
		defaults += "\n\t" + quote(pair)
	}
	return strings.NewReplacer(
		"@binary", quote(settings.Binary), "@chain", quote(settings.Chain), "@defaults", defaults+"\n", "# @ask\n", string(ask),
	).Replace(string(script)), nil
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

var binaryLine = regexp.MustCompile(`(?m)^rankwatch='(.*)'$`)

// BinaryOf returns the rankwatch that a script calls, if Script made it.
func BinaryOf(script string) (string, bool) {
	match := binaryLine.FindStringSubmatch(script)
	if match == nil {
		return "", false
	}
	return strings.ReplaceAll(match[1], `'\''`, "'"), true
}
