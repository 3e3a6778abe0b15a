package hook

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/endpoint"
)

// Exports returns the lines, in TaskProlog's form, that put a task under watch.
// Defaults are NAME=value pairs for what the task has not set, and earlier is
// what the site's own prolog printed.
func Exports(ctx context.Context, task identity.Env, defaults []string, earlier string) (string, error) {
	if server, _ := endpoint.Settings(task.Get); server.Output == endpoint.Off { // after an error, the collector reports to nobody
		defaults = append(defaults, endpoint.OutputVariable+"="+endpoint.Off)
	}
	// The job's script asks, once for all of its tasks.
	if !task.UnderSrun() {
		for name, value := range launch.Identify(ctx, task) {
			delete(task, name)
			defaults = append(defaults, name+"="+value)
		}
	}
	return exports(task, defaults, earlier, Locate)
}

func exports(task identity.Env, defaults []string, earlier string, locate func(identity.Env) (launch.Paths, error)) (string, error) {
	env, exports, site := maps.Clone(task), identity.Env{}, identity.Parse(defaults)
	scope, badScope := parseScope(site[varScope])
	delete(site, varScope)
	if own := env[endpoint.ServerVariable]; own != "" && strings.TrimRight(own, "/") != site[endpoint.ServerVariable] {
		delete(site, endpoint.FingerprintVariable)
	}
	for name, value := range site {
		if env[name] == "" || name == endpoint.OutputVariable && endpoint.IsOff(value) {
			env[name] = value
		}
	}
	apply(env, earlier)
	if _, inJob := all.Job(env); !inJob || env.OptedOut() {
		return "", nil
	}
	if badScope != nil || !scope.Takes(env) {
		return "", badScope
	}
	for name := range site {
		exports[name] = env[name]
	}
	paths, err := locate(env)
	if err != nil {
		return "", err
	}
	maps.Copy(exports, launch.Environment(env, paths))

	var lines strings.Builder
	for _, entry := range exports.Entries() {
		if name, value, _ := strings.Cut(entry, "="); strings.Contains(value, "\n") {
			return "", fmt.Errorf("%s has a newline, which a hook cannot export", name)
		}
		fmt.Fprintf(&lines, "export %s\n", entry)
	}
	return lines.String(), nil
}

// apply does to env what Slurm will do with a prolog's output.
func apply(env identity.Env, output string) {
	for line := range strings.SplitSeq(output, "\n") {
		verb, rest, _ := strings.Cut(line, " ")
		name, value, assigns := strings.Cut(rest, "=")
		switch {
		case verb == "export" && assigns:
			env[strings.TrimSpace(name)] = value
		case verb == "unset":
			delete(env, strings.TrimSpace(name))
		}
	}
}

// InstalledFolder is where a site keeps the probe: lib/rankwatch beside the
// binary's own folder.
func InstalledFolder(binary string) string {
	return filepath.Join(filepath.Dir(filepath.Dir(binary)), "lib", "rankwatch")
}

// Locate finds the site's copy of this version's probe. If there is none, it
// writes one to the user's cache as `rankwatch run` does.
func Locate(env identity.Env) (launch.Paths, error) {
	if binary, err := os.Executable(); err == nil && env[launch.VarProbeDir] == "" {
		library := filepath.Join(InstalledFolder(binary), probe.FileName())
		if file, err := os.Open(library); err == nil {
			file.Close()
			return launch.Paths{Binary: binary, Library: library}, nil
		}
	}
	return launch.Install(env)
}
