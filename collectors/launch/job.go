package launch

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/slurm"
	"github.com/rankwatch/rankwatch/internal/command"
)

// askingTakes bounds what a job's start can lose to a busy controller or directory.
const askingTakes = 2 * time.Second

// Identify asks Slurm which job env is of, if its variables cannot tell, and
// returns the one that carries the answer to all of the job's tasks. Without an
// answer the job goes by its raw id.
func Identify(ctx context.Context, env identity.Env) identity.Env {
	if !env.MustAskSlurm() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askingTakes)
	defer cancel()
	rawID := env["SLURM_JOB_ID"]
	id, attempt, err := slurm.New().Identify(ctx, rawID)
	if err != nil {
		return nil
	}
	return identity.Env{identity.VarSlurmJob: identity.SlurmAnswer(rawID, id, attempt)}
}

// RecallHome gives this process a HOME if its task has none, so that it finds the
// user's config file and cache. A static binary cannot ask the site's directory itself.
func RecallHome(ctx context.Context) {
	if os.Getenv("HOME") != "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askingTakes)
	defer cancel()
	entry, _ := command.Output(ctx, nil, "getent", "passwd", strconv.Itoa(os.Geteuid())) // then it has no fields
	if fields := strings.Split(string(entry), ":"); len(fields) == 7 {
		_ = os.Setenv("HOME", fields[5]) // the name is valid
	}
}
