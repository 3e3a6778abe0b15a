package auth

import (
	"context"
	"net/http"
)

func (a *Authenticator) checkMunge(context.Context, string) (Principal, error) {
	return Principal{}, refuse(http.StatusUnauthorized, "this server does not accept MUNGE credentials; set RANKWATCH_TOKEN")
}
