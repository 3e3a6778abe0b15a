package auth

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// epoch is a time in which no credential is withdrawn, so that what was checked in
// it need not be checked again.
type epoch struct {
	over   chan struct{}
	makers sync.Map // ids of tokens that have made job tokens, and are not revoked
}

func newEpoch() *epoch { return &epoch{over: make(chan struct{})} }

func (a *Authenticator) endEpoch() { close(a.epoch.Swap(newEpoch()).over) }

// Run passes withdrawals on any server to this one's websockets and job tokens, until
// ctx ends. Its beat covers expiry, and a lost wake-up.
func (a *Authenticator) Run(ctx context.Context, listener *postgres.Listener) error {
	woken, unsubscribe := listener.Subscribe(postgres.CredentialsWithdrawn)
	defer unsubscribe()
	for loop.Wait(ctx, woken, a.recheck) {
		a.endEpoch()
	}
	return nil
}

// withdraw runs a DELETE of credentials, and reports whether it found any.
func (a *Authenticator) withdraw(ctx context.Context, statement string, args ...any) (bool, error) {
	tag, err := a.db.Exec(ctx, `WITH gone AS (`+statement+` RETURNING true) SELECT pg_notify('`+postgres.CredentialsWithdrawn+`', '') FROM gone`, args...)
	if tag.RowsAffected() > 0 {
		a.endEpoch()
	}
	return tag.RowsAffected() > 0, err
}

// cancelWhenWithdrawn checks the request's credential after each epoch, from the one
// in which it was admitted, until its context ends. An outage of the database
// withdraws nothing.
func (a *Authenticator) cancelWhenWithdrawn(r *http.Request, checked *epoch, cancel context.CancelFunc) {
	for {
		select {
		case <-r.Context().Done():
			return
		case <-checked.over:
		}
		checked = a.epoch.Load()
		_, err := a.identify(r)
		if _, refused := errors.AsType[*api.Problem](err); refused {
			cancel()
		}
	}
}
