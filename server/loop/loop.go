// Package loop repeats the server's background work.
package loop

import (
	"context"
	"log/slog"
	"time"
)

const remindEvery = time.Minute

// Step does the work once, and says how long to wait before the next time.
type Step func(context.Context) (wait time.Duration, err error)

// Every makes a step of work that starts at even intervals.
func Every(interval time.Duration, work func(context.Context) error) Step {
	return func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		err := work(ctx)
		return interval - time.Since(start), err
	}
}

// Run repeats a step until ctx ends, and outlasts any error. The task names it
// in the log, as in "judge jobs". Wake, unless nil, cuts a wait short.
func Run(ctx context.Context, log *slog.Logger, task string, wake <-chan struct{}, step Step) {
	var loggedAt time.Time // zero while all is well
	for ctx.Err() == nil {
		wait, err := step(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && time.Since(loggedAt) >= remindEvery:
			log.Error("cannot "+task+"; trying again", "error", err)
			loggedAt = time.Now()
		case err == nil && !loggedAt.IsZero():
			log.Info("can " + task + " again")
			loggedAt = time.Time{}
		}
		Wait(ctx, wake, wait)
	}
}

// Wait returns after a time or a wake-up, and reports false if ctx has ended.
func Wait(ctx context.Context, wake <-chan struct{}, d time.Duration) bool {
	select {
	case <-wake:
		for len(wake) > 0 {
			<-wake
		}
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
