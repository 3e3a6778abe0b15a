// Package auth says who made a request and whether they may.
//
// A request proves itself with a stored token, a signed job token, a MUNGE
// credential, a session cookie, or a header from a listed proxy. Every route is
// mounted behind Require with a Rule. Tokens and sessions are looked up in
// Postgres each time, so that a revocation holds on every server at once; job
// tokens, which carry nearly all the traffic, cost one HMAC and seldom a query.
package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/rankwatch/rankwatch/api"
)

const defaultSessionLife = 7 * 24 * time.Hour

// Authenticator checks credentials and keeps tokens and sessions.
type Authenticator struct {
	db     *pgxpool.Pool
	config Config
	log    *slog.Logger

	key       []byte   // shared by all servers on the database
	adminMark []byte   // the admin token's signature; nil if there is none
	public    *url.URL // empty if no public URL is set
	origins   *http.CrossOriginProtection
	// recheck is the longest that an epoch lasts.
	recheck time.Duration
	epoch   atomic.Pointer[epoch]
	// unmunging bounds the processes that check MUNGE credentials; the rest wait.
	unmunging *semaphore.Weighted
	// drawRefusal is nil until the pages are mounted.
	drawRefusal func(http.ResponseWriter, *http.Request, error)
}

// New returns an Authenticator on a migrated database.
func New(ctx context.Context, db *pgxpool.Pool, config Config, log *slog.Logger) (*Authenticator, error) {
	if err := errors.Join(config.Validate(), config.OIDC.Validate(), config.Proxy.Validate()); err != nil {
		return nil, fmt.Errorf("set up sign-in: %w", err)
	}
	config.SessionLife = cmp.Or(config.SessionLife, defaultSessionLife)
	a := &Authenticator{
		db: db, config: config, log: log,
		origins: http.NewCrossOriginProtection(), recheck: 30 * time.Second, unmunging: semaphore.NewWeighted(maxUnmunging),
	}
	a.epoch.Store(newEpoch())
	if err := a.setPublicURL(config.PublicURL); err != nil {
		return nil, fmt.Errorf("read the public URL: %w", err)
	}
	// The update changes nothing; it makes the row that won a race come back.
	err := db.QueryRow(ctx, `
		INSERT INTO signing_key (key) VALUES ($1)
		ON CONFLICT (only_row) DO UPDATE SET only_row = true
		RETURNING key`, []byte(rand.Text()+rand.Text())).Scan(&a.key)
	if err != nil {
		return nil, fmt.Errorf("load the signing key: %w", err)
	}
	if config.AdminToken != "" {
		a.adminMark = a.sign("admin", config.AdminToken)
	}
	return a, nil
}

// sign authenticates a message. The purpose keeps a signature made for one use
// from passing for another.
func (a *Authenticator) sign(purpose, message string) []byte {
	mac := hmac.New(sha256.New, a.key)
	mac.Write([]byte(purpose + "\x00" + message))
	return mac.Sum(nil)
}

// digest is what is stored of a secret. Secrets are 130 random bits, so a slow
// hash would add nothing.
func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// explain turns an error into what a client is told, and logs our own failures.
func (a *Authenticator) explain(r *http.Request, err error) *api.Problem {
	if refusal, ok := errors.AsType[*api.Problem](err); ok {
		return refusal
	}
	if r.Context().Err() == nil {
		a.log.Error("cannot check a credential", "error", err)
	}
	return &api.Problem{Status: http.StatusServiceUnavailable, Detail: "the server cannot check credentials just now; its log says why"}
}
