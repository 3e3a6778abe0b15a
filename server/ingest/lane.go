package ingest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	laneSize = 16_384 // requests; when it is full, more are refused

	// A commit takes requests until it has this much.
	groupBytes = 8 << 20
	groupItems = 20_000
	// gatherTime is the least time from one commit to the next while several
	// collectors are sending. Fewer, larger commits cost Postgres much less.
	gatherTime    = 50 * time.Millisecond
	commitTimeout = 30 * time.Second
)

var errLaneFull = errors.New("too many requests are waiting for Postgres")

// lane commits the items of many requests together.
type lane[Item any] struct {
	queue     chan *ticket[Item]
	store     func(context.Context, []Item) error
	busySince atomic.Pointer[time.Time] // nil between commits
}

type ticket[Item any] struct {
	ctx   context.Context
	items []Item
	bytes int
	done  chan error
}

func newLane[Item any](store func(context.Context, []Item) error) *lane[Item] {
	return &lane[Item]{queue: make(chan *ticket[Item], laneSize), store: store}
}

// commit returns once the items are committed. After an error they may or may not be.
func (l *lane[Item]) commit(ctx context.Context, items []Item, bytes int) error {
	t := &ticket[Item]{ctx, items, bytes, make(chan error, 1)}
	select {
	case l.queue <- t:
	default:
		return errLaneFull
	}
	select {
	case err := <-t.done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *lane[Item]) busyFor() time.Duration {
	if since := l.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

func (l *lane[Item]) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-l.queue:
			started := time.Now()
			group, full := l.gather(first)
			l.busySince.Store(&started)
			l.flush(ctx, group)
			l.busySince.Store(nil)
			if !full && len(group)+len(l.queue) > 1 {
				time.Sleep(gatherTime - time.Since(started))
			}
		}
	}
}

// gather takes what is waiting, less the requests that have given up.
func (l *lane[Item]) gather(t *ticket[Item]) (group []*ticket[Item], full bool) {
	for bytes, items := 0, 0; ; {
		if t.ctx.Err() == nil {
			group, bytes, items = append(group, t), bytes+t.bytes, items+len(t.items)
		}
		if bytes >= groupBytes || items >= groupItems {
			return group, true
		}
		select {
		case t = <-l.queue:
		default:
			return group, false
		}
	}
}

// flush commits a group. If Postgres objects to the data, the group is halved
// until only the request at fault fails.
func (l *lane[Item]) flush(ctx context.Context, group []*ticket[Item]) {
	var items []Item
	for _, t := range group {
		items = append(items, t.items...)
	}
	if len(items) == 0 {
		return
	}
	timed, cancel := context.WithTimeout(ctx, commitTimeout)
	err := l.store(timed, items)
	cancel()
	if half := len(group) / 2; half > 0 && (hasCode(err, dataException) || hasCode(err, integrityViolation)) {
		l.flush(ctx, group[:half])
		l.flush(ctx, group[half:])
		return
	}
	for _, t := range group {
		t.done <- err
	}
}

// Postgres's codes for errors, and classes of them.
const (
	dataException       = "22"
	integrityViolation  = "23"
	foreignKeyViolation = "23503"
)

func hasCode(err error, code string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(failure.Code, code)
}
