package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"

	"github.com/rankwatch/rankwatch/server/problem"
)

// defaultConnections allows two connections from each node of two million ranks, and some for people.
const defaultConnections = 40_000

// spareFiles are left for Postgres, and for connections that are being refused.
const spareFiles = 256

type refusedKey struct{}

// limitConnections refuses those beyond limit, or beyond what the process may open. One
// too many is told so and closed, rather than left to wait in the kernel's queue. Call
// it once Handler is set; it takes over ConnContext and ConnState.
func limitConnections(server *http.Server, limit int) {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < uint64(limit+spareFiles) {
		limit = max(int(files.Cur)-spareFiles, int(files.Cur)/2)
	}
	var open atomic.Int64
	server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		if open.Add(1) > int64(limit) {
			return context.WithValue(ctx, refusedKey{}, true)
		}
		return ctx
	}
	// Nothing reports the end of a websocket's connection, so its handler counts in its place.
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			open.Add(-1)
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(refusedKey{}) == nil {
			if r.Header.Get("Upgrade") != "" {
				open.Add(1)
				defer open.Add(-1)
			}
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "5")
		problem.Write(w, http.StatusServiceUnavailable, fmt.Sprintf("too many connections: this server takes %d", limit))
	})
}
