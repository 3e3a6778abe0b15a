// Package doctor checks whether jobs on this node can be watched, and says what
// to fix. It tries each thing for real, as the user who runs it, and opens no job.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
)

const timeout = 15 * time.Second // for each group of checks

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warn" // jobs are watched, but something is missing
	Failure Level = "FAIL" // jobs are not watched
)

// Finding is the result of one check.
type Finding struct {
	Check string `json:"check"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	Fix   string `json:"fix,omitempty"`
}

type check func(context.Context, identity.Env) []Finding

// Examine runs every check.
func Examine(ctx context.Context, env identity.Env) (findings []Finding) {
	checks := []check{checkNode, checkServer}
	for _, s := range all.Schedulers {
		checks = append(checks, checkScheduler(s))
	}
	for _, check := range checks {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		findings = append(findings, check(ctx, env)...)
		cancel()
	}
	return findings
}

// topic names a check, and makes its findings.
type topic string

func (t topic) ok(format string, args ...any) Finding {
	return Finding{Check: string(t), Level: OK, Text: fmt.Sprintf(format, args...)}
}

func (t topic) warn(fix, format string, args ...any) Finding {
	return Finding{Check: string(t), Level: Warning, Text: fmt.Sprintf(format, args...), Fix: fix}
}

func (t topic) fail(fix, format string, args ...any) Finding {
	return Finding{Check: string(t), Level: Failure, Text: fmt.Sprintf(format, args...), Fix: fix}
}
