package grid_test

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/web/grid"
)

func launchOf(ranks ...wire.Rank) diagnose.Launch {
	return diagnose.Launch{Nodes: []diagnose.Node{{Name: "n1", Frame: wire.Frame{Ranks: ranks}}}}
}

func TestEachModeLabelsEveryRank(t *testing.T) {
	in := func(call string, position uint64) wire.Activity {
		return wire.Activity{Call: call, Comm: wire.World, Position: position}
	}
	launch := launchOf(
		wire.Rank{Rank: 0, Activity: in("MPI_Bcast", 20), CPU: 100, RSSMiB: 100, SinceOutput: time.Second},
		wire.Rank{Rank: 1, Activity: in("", 19), CPU: 0, RSSMiB: 3000, SinceOutput: 2 * time.Hour},
		wire.Rank{Rank: 2, Activity: in("MPI_Recv", 5), CPU: 400, RSSMiB: 512, SinceOutput: 30 * time.Second},
		wire.Rank{Rank: 9}, // beyond the launch
	)
	states := []api.RankState{api.Stuck, api.Silent, api.Waiting, api.Missing}
	for mode, want := range map[grid.Mode][]string{
		grid.ByState:  {"stuck", "silent", "waiting", "missing"},
		"nonsense":    {"stuck", "silent", "waiting", "missing"},
		grid.ByCall:   {"MPI_Bcast", "outside MPI", "MPI_Recv", "no data"},
		grid.ByLag:    {"leading", "1 behind", "10–99 behind", "no data"},
		grid.ByOutput: {"under 5 s", "over 1 h", "30 s–2 min", "no data"},
		grid.ByCPU:    {"90–150%", "under 5%", "over 150%", "no data"},
		grid.ByMemory: {"0–0.5 GiB", "2.5–3 GiB", "0.5–1 GiB", "no data"},
	} {
		picture := grid.Paint(launch, states, mode)
		var got []string
		for rank, cell := range picture.Cells {
			key := picture.Legend[slices.IndexFunc(picture.Legend, func(k grid.Key) bool { return k.Code == cell>>4 })]
			got = append(got, key.Label)
			if key.Count != 1 || api.RankState(cell&15) != states[rank] {
				t.Errorf("by %s, rank %d has the count %d and the state %d", mode, rank, key.Count, cell&15)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("by %s (-want +got):\n%s", mode, diff)
		}
	}
}

func TestShrinkKeepsTheOddRank(t *testing.T) {
	states := slices.Repeat([]api.RankState{api.Stuck}, 100_000)
	states[61_234] = api.Running
	if cells := diagnose.Shrink(states, 32); len(cells) != 32 || cells[19] != api.Running || cells[18] != api.Stuck {
		t.Errorf("got %v", cells)
	}
}

func TestNoiseFitsInAnUpdate(t *testing.T) {
	const size, room = 100_000, 42_000 // the rest of 50 kB is for the verdict
	random := rand.New(rand.NewPCG(1, 2))
	ranks := make([]wire.Rank, size)
	for i := range ranks {
		ranks[i] = wire.Rank{Rank: int32(i), CPU: []uint16{0, 10, 30, 60, 100, 200}[random.IntN(6)]}
		if call := random.IntN(8); call > 0 {
			ranks[i].Call = fmt.Sprint("MPI_Call", call)
		}
	}
	for _, mode := range grid.Modes() {
		cells := grid.Paint(launchOf(ranks...), slices.Repeat([]api.RankState{api.Running}, size), mode).Cells
		message, err := grid.NewEncoder().Encode("header", cells)
		if err != nil || len(message) > room {
			t.Fatalf("by %s: %d bytes, error %v", mode, len(message), err)
		}
		split := 4 + binary.LittleEndian.Uint32(message)
		if string(inflate(t, message[4:split])) != `"header"` || !bytes.Equal(inflate(t, message[split:]), cells) {
			t.Errorf("by %s, the message does not unpack to what went in", mode)
		}
	}
}

func TestLagIsNotGuessedFromTheLastCollectiveOfSeveralCommunicators(t *testing.T) {
	launch := launchOf(
		wire.Rank{Rank: 0, Activity: wire.Activity{Comm: wire.World, Position: 20}},
		wire.Rank{Rank: 1, Activity: wire.Activity{Comm: wire.World + 7, Position: 5}},
	)
	if legend := grid.Paint(launch, []api.RankState{api.Stuck, api.Stuck}, grid.ByLag).Legend; len(legend) != 1 || legend[0].Label != "no data" {
		t.Errorf("the legend is %+v", legend)
	}
}

func inflate(t *testing.T, packed []byte) []byte {
	t.Helper()
	data, err := io.ReadAll(flate.NewReader(bytes.NewReader(packed)))
	if err != nil {
		t.Fatal(err)
	}
	return data
}
