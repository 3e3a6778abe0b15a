package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/notify"
)

// ChatTest names the route to try.
type ChatTest struct {
	Route string `json:"route" doc:"Its name in the config file."`
}

func (s *API) mountChat(notifier *notify.Notifier) {
	op := operation(http.MethodPost, "Incidents", "test-chat", "/chat/test", "Send a test message to a chat route",
		"The answer is 502, with the reason, if the service does not take it.")
	register(s, auth.Administer, op, func(ctx context.Context, in *struct{ Body ChatTest }) (*struct{}, error) {
		switch err := notifier.Test(ctx, in.Body.Route); {
		case errors.Is(err, notify.ErrNoRoute):
			return nil, huma.Error404NotFound(err.Error())
		case err != nil:
			return nil, huma.Error502BadGateway(err.Error())
		}
		return nil, nil
	})
}
