package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/feed"
)

// siteReaders is how many of the readers are sent every event.
const siteReaders = 10

func (t *turnover) startReaders(ctx context.Context, group *errgroup.Group) error {
	for i := range t.readers {
		token := t.server.Token
		if i >= siteReaders && !t.allSeeAll {
			made, err := t.scheduler.CreateToken(ctx, api.TokenRequest{Name: fmt.Sprint("reader-", i), User: fmt.Sprint("user", i)})
			if err != nil {
				return err
			}
			token = made.Secret
		}
		conn, response, err := new(websocket.Dialer).DialContext(ctx,
			"ws"+strings.TrimPrefix(t.server.URL, "http")+feed.Path, http.Header{"Authorization": {"Bearer " + token}})
		if err != nil {
			return fmt.Errorf("open reader %d of the feed: %w", i, err)
		}
		response.Body.Close()
		context.AfterFunc(ctx, func() { conn.Close() })
		group.Go(func() error {
			for {
				if _, _, err := conn.NextReader(); ctx.Err() != nil {
					return nil
				} else if err != nil {
					return fmt.Errorf("reader %d of the feed: %w", i, err)
				}
			}
		})
	}
	return nil
}
