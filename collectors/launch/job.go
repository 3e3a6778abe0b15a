package launch

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/command"
)

// askTimeout bounds what a job's start can lose to a busy controller or directory.
const askTimeout = 2 * time.Second

// Identify asks the scheduler which job env is of, if its variables cannot tell,
// and returns those that carry the answer to all of the job's tasks.
func Identify(ctx context.Context, env identity.Env) identity.Env {
	s, ok := all.Of(env)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return s.Identify(ctx, env)
}

// RecallHome gives this process a HOME if its task has none, so that it finds the
// user's config file and cache. A static binary cannot ask the site's directory itself.
func RecallHome(ctx context.Context) {
	if os.Getenv("HOME") != "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	entry, _ := command.Output(ctx, nil, "getent", "passwd", strconv.Itoa(os.Geteuid())) // then it has no fields
	if fields := strings.Split(string(entry), ":"); len(fields) == 7 {
		_ = os.Setenv("HOME", fields[5]) // the name is valid
	}
}
