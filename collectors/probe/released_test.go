package probe_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// The page is rank 0's in the scene "messages", from the first released probe.
func TestReleasedPageOpens(t *testing.T) {
	data, err := exec.Command("gzip", "-dc", "testdata/rwpage01.page.gz").Output()
	must(t, err)
	path := filepath.Join(t.TempDir(), "1-1.page")
	must(t, os.WriteFile(path, data, 0o600))
	page, err := probe.Open(path)
	must(t, err)
	defer page.Close()
	rank := snapshot(t, page)
	stdout, _ := recorded(t, page, wire.Stdout)
	same(t, "rank, size, call and output", [4]any{rank.Rank, rank.Size, rank.Threads[0].Call, stdout}, [4]any{0, 2, "MPI_Waitall", "hello\n"})
	same(t, "awaited", rank.Threads[0].Ops, []wire.Op{
		message("MPI_Issend", wire.Send, 1, 5, 40), message("MPI_Irecv", wire.Receive, wire.Any, wire.Any, 3),
		{Call: "MPI_Ibcast", Kind: wire.Collective, Comm: wire.World, Position: 1, Root: 1, Peer: wire.None, Tag: wire.None, Bytes: -1},
	})
	same(t, "traffic", rank.Detail.Traffic, []wire.Traffic{{Comm: wire.World, Peer: 1, Sent: 2, Received: 38, LastTag: 5}})
}
