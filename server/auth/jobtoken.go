package auth

import (
	"crypto/hmac"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	jobTokenPrefix = "rwj_"
	// jobTokenLife bounds how long a job outlasts the revocation of its user's
	// token. A collector that is refused proves its user again.
	jobTokenLife = 7 * 24 * time.Hour
)

// MintJobToken returns a token that reports on, and reads, one job. Every server
// on the database accepts it.
func (a *Authenticator) MintJobToken(jobID int64, owner string) string {
	return a.mintJobToken(jobID, owner, time.Now().Add(jobTokenLife))
}

func (a *Authenticator) mintJobToken(jobID int64, owner string, expires time.Time) string {
	return jobTokenPrefix + a.seal("job", fmt.Sprintf("%d:%d:%s", jobID, expires.Unix(), owner))
}

func (a *Authenticator) checkJobToken(sealed string) (Principal, error) {
	claim, ok := a.unseal("job", sealed)
	fields := strings.SplitN(claim, ":", 3)
	if !ok || len(fields) != 3 {
		return Principal{}, refuse(http.StatusUnauthorized, "the job's token was not made by this server")
	}
	// What we have signed is well formed.
	jobID, _ := strconv.ParseInt(fields[0], 10, 64)
	if expires, _ := strconv.ParseInt(fields[1], 10, 64); time.Now().Unix() >= expires {
		return Principal{}, refuse(http.StatusUnauthorized, "the job's token has expired; say hello again")
	}
	return Principal{Role: RoleJob, User: fields[2], JobID: jobID}, nil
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
