package auth

import (
	"crypto/hmac"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
)

const jobTokenPrefix = "rwj_"

// MintJobToken returns a token that reports on, and reads, one job. Every server
// on the database accepts it, for as long as the job is kept.
func (a *Authenticator) MintJobToken(jobID int64, owner string) string {
	return jobTokenPrefix + a.seal("job", strconv.FormatInt(jobID, 10)+":"+owner)
}

func (a *Authenticator) checkJobToken(sealed string) (Principal, error) {
	claim, ok := a.unseal("job", sealed)
	id, owner, _ := strings.Cut(claim, ":")
	jobID, err := strconv.ParseInt(id, 10, 64)
	if !ok || err != nil {
		return Principal{}, refuse(http.StatusUnauthorized, "the job's token was not made by this server")
	}
	return Principal{Role: RoleJob, User: owner, JobID: jobID}, nil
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
