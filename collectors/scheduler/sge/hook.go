package sge

import (
	"context"
	_ "embed"
	"os/exec"
	"regexp"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/command"
)

//go:embed hook.sh
var script string

var hook = scheduler.Hook{
	Setting: "starter_method",
	Advice:  "run for each queue:\n  qconf -mattr queue starter_method PATH all.q",
	Script:  script,
	InJob:   `[[ -n $JOB_ID && -n $SGE_ROOT ]]`,
	ReadJob: `scheduler=sge id=$JOB_ID attempt=$((RESTARTED > 0)) cluster=$SGE_CLUSTER_NAME
[[ $SGE_TASK_ID != [0-9]* ]] || id+=_$SGE_TASK_ID`,
}

// starterPath leaves out arguments, and the settings of single nodes.
var starterPath = regexp.MustCompile(`(?m)^starter_method[\s\\]+(/[^\s,]+)`)

// InstalledHooks returns one for each queue.
func (gridEngine) InstalledHooks(ctx context.Context, env identity.Env) ([]scheduler.InstalledHook, *scheduler.Trouble) {
	const fix = "Check SGE_ROOT, SGE_CELL and that sge_qmaster is up."
	if _, err := exec.LookPath("qconf"); err != nil || env["SGE_ROOT"] == "" {
		return nil, nil
	}
	queues, err := command.Output(ctx, nil, "qconf", "-sql")
	if err != nil {
		return nil, &scheduler.Trouble{Text: err.Error(), Fix: fix}
	}
	var starters []scheduler.InstalledHook
	for queue := range strings.FieldsSeq(string(queues)) {
		config, err := command.Output(ctx, nil, "qconf", "-sq", queue)
		if err != nil {
			return nil, &scheduler.Trouble{Text: err.Error(), Fix: fix}
		}
		starter := scheduler.InstalledHook{Setting: queue + "'s " + hook.Setting}
		if match := starterPath.FindSubmatch(config); match != nil {
			starter.Path = string(match[1])
		}
		starters = append(starters, starter)
	}
	return starters, nil
}
