package spool

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// attemptTimeout ends a request on a connection that has silently died.
	attemptTimeout = 15 * time.Second
	firstRetry     = 100 * time.Millisecond
	// slowestRetry is short, as the server soon takes silence for a lost node.
	slowestRetry      = 2 * time.Second
	longestRetryAfter = time.Minute
)

// Deliver sends batches in order, retrying each for as long as there is hope,
// until ctx ends.
func (s *Spool) Deliver(ctx context.Context, link *uplink.Link) {
	var spiller sync.WaitGroup
	defer spiller.Wait()
	spiller.Go(func() { s.spillUntil(ctx) })

	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = firstRetry, slowestRetry
	for ctx.Err() == nil {
		var pause <-chan time.Time
		added := s.added
		if p, encoded := s.oldest(); p != nil {
			s.sendAhead(ctx, link)
			err := s.attempt(ctx, link, p, encoded)
			if err == nil {
				retry.Reset()
				continue
			}
			pause, added = time.After(retry.NextBackOff()+retryAfter(err)), nil
		}
		select {
		case <-added:
		case <-pause:
		case <-ctx.Done():
		}
	}
}

// Discard is Deliver for a collector that has no server.
func (s *Spool) Discard(ctx context.Context) {
	for {
		for p, _ := s.oldest(); p != nil; p, _ = s.oldest() {
			s.remove(p, func(*Status) {})
		}
		select {
		case <-s.added:
		case <-ctx.Done():
			return
		}
	}
}

// oldest returns the first parcel with a copy of its bytes, which are nil if lost.
func (s *Spool) oldest() (*parcel, []byte) {
	s.mu.Lock()
	if len(s.parcels) == 0 {
		s.mu.Unlock()
		return nil, nil
	}
	p := s.parcels[0]
	s.seal(p)
	encoded, path := slices.Clone(p.encoded), p.path
	s.mu.Unlock()
	if path == "" {
		return p, encoded
	}

	s.files.Lock()
	defer s.files.Unlock()
	if s.detached {
		return p, slices.Clone(p.encoded)
	}
	encoded, _ = os.ReadFile(path)
	return p, encoded
}

// sendAhead lets the newest frames overtake a backlog, so that a job whose
// output is held back is still seen. They are sent again in their turn.
func (s *Spool) sendAhead(ctx context.Context, link *uplink.Link) {
	var encoded []byte
	s.mu.Lock()
	if len(s.parcels) > 1 && len(s.newest) > 0 && s.status.Reached {
		frames := slices.Collect(maps.Values(s.newest))
		encoded, _ = wire.EncodeBatch(&wire.Batch{Node: s.config.Node, Incarnation: s.config.Incarnation, Frames: frames})
	}
	clear(s.newest)
	s.mu.Unlock()
	if encoded != nil {
		_, _ = send(ctx, link, encoded)
	}
}

// attempt returns nil once the parcel is done with, delivered or not.
func (s *Spool) attempt(ctx context.Context, link *uplink.Link, p *parcel, encoded []byte) error {
	if len(encoded) == 0 {
		s.remove(p, func(status *Status) { status.Discarded++ })
		return nil
	}
	ack, err := send(ctx, link, encoded)
	switch {
	case err == nil:
		s.remove(p, func(status *Status) {
			status.Reached, status.Failing, status.Interval, status.Notices = true, false, ack.Interval, ack.Notices
		})
	case hopeless(err):
		s.remove(p, func(status *Status) { status.Discarded++ })
	default:
		s.mu.Lock()
		s.status.Failing = true
		s.status.Reached = s.status.Reached || retryAfter(err) > 0
		s.mu.Unlock()
		return err
	}
	return nil
}

func send(ctx context.Context, link *uplink.Link, encoded []byte) (wire.Ack, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	// The hello comes first, so that the time it takes does not age the stamp.
	if _, err := link.Hello(ctx); err != nil {
		return wire.Ack{}, err
	}
	wire.Restamp(encoded, Now())
	return link.SendBatch(ctx, encoded)
}

func (s *Spool) remove(p *parcel, note func(*Status)) {
	s.mu.Lock()
	s.parcels = slices.Delete(s.parcels, 0, 1)
	path := p.path
	if path == "" {
		s.memory -= p.size
	} else {
		s.disk -= blocks(p.size)
	}
	p.markSafe()
	note(&s.status)
	s.mu.Unlock()
	if path != "" {
		_ = os.Remove(path) // at worst it is sent twice
	}
}

// hopeless reports whether sending the same batch again would be refused again.
func hopeless(err error) bool {
	refusal, ok := errors.AsType[*api.Problem](err)
	return ok && refusal.Path == wire.PathBatch &&
		slices.Contains([]int{
			http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
		}, refusal.Status)
}

func retryAfter(err error) time.Duration {
	if refusal, ok := errors.AsType[*api.Problem](err); ok {
		return min(refusal.RetryAfter, longestRetryAfter)
	}
	return 0
}
