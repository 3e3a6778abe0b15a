package rest

import (
	"context"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

func (s *API) mountChat() {
	op := operation(http.MethodPost, "Incidents", "test-chat", "/chat/test", "Send a test message to a chat route",
		"The answer is 502, with the reason, if the service does not take it.")
	register(s, auth.Administer, op, func(ctx context.Context, in *struct{ Body api.ChatTest }) (*struct{}, error) {
		return nil, s.notifier.Test(ctx, in.Body.Route)
	})
}
