package auth

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
)

const (
	jobTokenPrefix = "rwj_"
	// jobTokenLife bounds how long a job outlasts the expiry of its user's token.
	// A collector that is refused proves its user again.
	jobTokenLife = 7 * 24 * time.Hour
)

// MintJobToken returns a token that reports on, and reads, one job. Every server
// on the database accepts it, until the token that asked for it is revoked.
func (a *Authenticator) MintJobToken(by Principal, jobID int64, owner string) string {
	return a.mintJobToken(by, jobID, owner, time.Now().Add(jobTokenLife))
}

func (a *Authenticator) mintJobToken(by Principal, jobID int64, owner string, expires time.Time) string {
	return jobTokenPrefix + a.seal("job", fmt.Sprintf("%d/%d:%d:%s", jobID, by.tokenID, expires.Unix(), owner))
}

func (a *Authenticator) checkJobToken(ctx context.Context, sealed string) (Principal, error) {
	claim, ok := a.unseal("job", sealed)
	fields := strings.SplitN(claim, ":", 3)
	if !ok || len(fields) != 3 {
		return Principal{}, api.Refuse(http.StatusUnauthorized, "the job's token was not made by this server")
	}
	// What we have signed is well formed.
	job, maker, _ := strings.Cut(fields[0], "/")
	jobID, _ := strconv.ParseInt(job, 10, 64)
	makerID, _ := strconv.ParseInt(maker, 10, 64)
	if expires, _ := strconv.ParseInt(fields[1], 10, 64); time.Now().Unix() >= expires {
		return Principal{}, api.Refuse(http.StatusUnauthorized, "the job's token has expired; say hello again")
	}
	if err := a.checkMaker(ctx, makerID); err != nil {
		return Principal{}, err
	}
	return Principal{Role: RoleJob, User: fields[2], JobID: jobID}, nil
}

// checkMaker takes 0 for a job that was opened with no stored token.
func (a *Authenticator) checkMaker(ctx context.Context, tokenID int64) error {
	if tokenID == 0 {
		return nil
	}
	known := &a.epoch.Load().makers
	if _, checked := known.Load(tokenID); checked {
		return nil
	}
	var kept bool
	if err := a.db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM tokens WHERE id = $1)`, tokenID).Scan(&kept); err != nil {
		return fmt.Errorf("look up the maker of a job's token: %w", err)
	}
	if !kept {
		return api.Refuse(http.StatusUnauthorized, "the token that opened this job has been revoked")
	}
	known.Store(tokenID, true)
	return nil
}

// seal signs a message, without hiding it, in a form that fits a header.
func (a *Authenticator) seal(purpose, message string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(message)) + "." + encode(a.sign(purpose, message))
}

// unseal returns the message, if seal made the text for that purpose.
func (a *Authenticator) unseal(purpose, sealed string) (string, bool) {
	encoded, _, _ := strings.Cut(sealed, ".")
	message, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || !hmac.Equal([]byte(sealed), []byte(a.seal(purpose, string(message)))) {
		return "", false
	}
	return string(message), true
}
