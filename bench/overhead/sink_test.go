package overhead

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// sink stands in for a server on another machine: it acknowledges what a job
// sends, and stores and judges nothing. It returns a job's environment.
func sink(b *testing.B) []string {
	b.Helper()
	var batches atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		var answer any = wire.Ack{}
		switch r.URL.Path {
		case wire.PathHello:
			answer = wire.Welcome{JobID: 1, Token: "sink"}
		case wire.PathBatch:
			batches.Add(1)
		case wire.PathOrders:
			<-r.Context().Done()
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	b.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		if batches.Load() == 0 {
			b.Error("no collector reported")
		}
	})
	return append(rig.CleanEnv(b), "RANKWATCH_SERVER="+server.URL, "RANKWATCH_TOKEN=sink")
}
