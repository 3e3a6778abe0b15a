// Package command runs a scheduler's client commands.
package command

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

const (
	patience     = time.Minute // a busy controller can take this long
	maxComplaint = 500
)

// Output runs a command, with no shell, and returns its stdout. An error has
// what the command said.
func Output(ctx context.Context, env []string, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stderr bytes.Buffer
	path, _ := Find(name)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, &stderr, time.Second
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("run %s: no answer: %w", name, ctx.Err())
	}
	said := cmp.Or(stderr.String(), string(out)) // Grid Engine complains on stdout
	if said = strings.Join(strings.Fields(said), " "); said == "" {
		return nil, fmt.Errorf("run %s: %w", name, err)
	}
	return nil, fmt.Errorf("run %s: %w: %.*s", name, err, maxComplaint, said)
}
