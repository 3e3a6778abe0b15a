package slurm

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"regexp"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/command"
)

//go:embed hook.sh
var script string

var hook = scheduler.Hook{
	Setting: "TaskProlog",
	Advice:  "add to slurm.conf, and run `scontrol reconfigure`:\n  TaskProlog=PATH",
	Script:  script,
	InJob:   `[[ -n $SLURM_JOB_ID ]]`,
	ReadJob: `scheduler=slurm id=$SLURM_JOB_ID attempt=${SLURM_RESTART_COUNT:-0} cluster=$SLURM_CLUSTER_NAME
if [[ -n $SLURM_ARRAY_JOB_ID$SLURM_RESTART_COUNT ]]; then
	pair=$(timeout 1 squeue --noheader --all --jobs "$id" --Format 'JobID:|,JobArrayID:|,RestartCnt:|')
	[[ ! $'\n'$pair =~ $'\n'$id\|([0-9_]+)[+0-9]*\|([0-9]+)\| ]] || id=${BASH_REMATCH[1]} attempt=${BASH_REMATCH[2]}
fi`,
}

// launchesPrologWithStepd matches the releases that start a TaskProlog through
// slurmstepd, which no image has.
var launchesPrologWithStepd = regexp.MustCompile(` (24\.11\.[0-6]|25\.05\.[01])\b`)

func (slurm) InstalledHooks(ctx context.Context, env identity.Env) ([]scheduler.InstalledHook, *scheduler.Trouble) {
	if _, err := exec.LookPath("scontrol"); err != nil {
		return nil, nil
	}
	// Without its configuration, scontrol asks the network for one.
	if _, err := os.Stat(configFile(env)); err != nil && env["SLURM_CONF_SERVER"] == "" {
		return nil, &scheduler.Trouble{Text: err.Error(), Fix: "Set SLURM_CONF, if this host is part of a Slurm cluster."}
	}
	path, err := newClient().setting(ctx, hook.Setting)
	if err != nil {
		return nil, &scheduler.Trouble{Text: err.Error(), Fix: "Check that slurmctld is up."}
	}
	help, _ := command.Output(ctx, nil, "srun", "--help") // with no srun there is no pyxis
	version, _ := command.Output(ctx, nil, "srun", "--version")
	prolog := scheduler.InstalledHook{Setting: hook.Setting, Path: path, Pyxis: bytes.Contains(help, []byte("[pyxis]"))}
	if release := launchesPrologWithStepd.FindSubmatch(version); release != nil {
		prolog.PyxisTrouble = &scheduler.Trouble{
			Text: fmt.Sprintf("Slurm %s fails every task in a container if there is any TaskProlog", release[1]),
			Fix:  "Upgrade to Slurm 24.11.7 or 25.05.2; until then take the TaskProlog out, and use `rankwatch run`.",
		}
	}
	return []scheduler.InstalledHook{prolog}, nil
}

// configFile is the slurm.conf that the commands will read, if it is in one of
// the usual places.
func configFile(env identity.Env) string {
	if path := env["SLURM_CONF"]; path != "" {
		return path
	}
	for _, path := range []string{"/run/slurm/conf/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return "/etc/slurm/slurm.conf"
}
