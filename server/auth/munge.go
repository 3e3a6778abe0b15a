package auth

import (
	"context"
	"errors"
	"net/http"

	"github.com/rankwatch/rankwatch/collectors/munge"
)

const maxUnmunging = 16

// checkMunge never gives more than the role of user, even to root: anyone who is
// root on one node can make a credential.
func (a *Authenticator) checkMunge(ctx context.Context, credential string) (Principal, error) {
	if !a.config.Munge || !munge.CanDecode() {
		return Principal{}, refuse(http.StatusUnauthorized, "this server does not accept MUNGE credentials; use a token")
	}
	if err := a.unmunging.Acquire(ctx, 1); err != nil {
		return Principal{}, err
	}
	defer a.unmunging.Release(1)
	user, err := munge.Decode(ctx, a.config.MungeSocket, credential)
	if errors.Is(err, munge.ErrRefused) {
		return Principal{}, refuse(http.StatusUnauthorized, "%v", err)
	}
	if err != nil {
		return Principal{}, err
	}
	return Principal{Role: RoleUser, User: user}, nil
}
