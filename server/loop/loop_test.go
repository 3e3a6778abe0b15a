package loop

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOutageIsLoggedOnceAMinuteAndAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 200500*time.Millisecond)
		defer cancel()
		var log strings.Builder
		steps := 0
		Run(ctx, slog.New(slog.NewTextHandler(&log, nil)), "work", nil, Every(time.Second, func(context.Context) error {
			time.Sleep(100 * time.Millisecond)
			if steps++; steps <= 90 {
				return errors.New("down")
			}
			return nil
		}))
		if text := log.String(); steps != 201 || strings.Count(text, "cannot work") != 2 || strings.Count(text, "can work again") != 1 {
			t.Errorf("%d steps logged:\n%s", steps, text)
		}
	})
}
