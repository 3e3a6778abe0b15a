package launch

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/internal/httpclient"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	helloTimeout = 10 * time.Second
	// After the command has ended, `run` waits at most this long for the node's
	// collector, and as long again for the server.
	exitTimeout = 4 * time.Second
	// A server that has only ever failed gets less.
	failingExitTimeout = 500 * time.Millisecond
)

func (w *watch) follow(ctx context.Context, child *child) Outcome {
	var background sync.WaitGroup
	killed := false
	running, stop := context.WithCancel(ctx)
	background.Go(func() {
		if welcome, err := w.openJob(running); err == nil {
			killed = w.actOnHangs(running, welcome.JobID, child)
		}
	})
	outcome := child.wait()
	w.awaitCollector()
	stop()
	background.Wait()

	end := wire.End{State: wire.Failed, ExitCode: outcome.Status}
	switch {
	case killed:
		outcome = Outcome{Status: StatusHung}
		end = wire.End{State: wire.Cancelled, ExitCode: StatusHung}
	case child.signalled.Load():
		end.State = wire.Cancelled
	case outcome.Status == 0:
		end.State = wire.Completed
	}
	if w.link != nil {
		timeout := exitTimeout
		if w.failing {
			timeout = failingExitTimeout
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if err := w.link.End(ctx, end); err != nil {
			w.warn("the job's end was not recorded", err)
		}
	}
	return outcome
}

// openJob says hello until the server answers, refuses for good, or ctx ends.
func (w *watch) openJob(ctx context.Context) (wire.Welcome, error) {
	if w.link == nil {
		err := errors.New("run it inside sbatch, salloc or qsub")
		if w.options.OnHang != DoNothing {
			w.warn("--on-hang does nothing here", err)
		}
		return wire.Welcome{}, err
	}
	return backoff.Retry(ctx, func() (wire.Welcome, error) {
		attempt, cancel := context.WithTimeout(ctx, helloTimeout)
		defer cancel()
		welcome, err := w.link.Hello(attempt)
		if ctx.Err() != nil {
			return welcome, err
		}
		w.failing = err != nil
		switch status := httpclient.Status(err); {
		case err == nil:
		case status/100 == 4 && status != http.StatusTooManyRequests:
			w.warn("the job runs unwatched", err)
			return welcome, backoff.Permanent(err)
		default:
			w.warn("the job runs unwatched until the server answers", err)
		}
		return welcome, err
	}, backoff.WithMaxElapsedTime(0))
}
