package wire

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// recordedBatches returns, by path, requests that released collectors sent
// while they watched real MPI jobs. Add files for each release; change none.
func recordedBatches(t testing.TB) map[string][]byte {
	paths, _ := filepath.Glob("testdata/v*/*.batch")
	if len(paths) == 0 {
		t.Fatal("found no recorded batches")
	}
	batches := map[string][]byte{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		batches[path] = data
	}
	return batches
}

func TestRecordedBatchesStillMeanTheSame(t *testing.T) {
	for path, data := range recordedBatches(t) {
		meaning, err := os.ReadFile(strings.TrimSuffix(path, ".batch") + ".json")
		if err != nil {
			t.Fatal(err)
		}
		var want Batch
		if err := json.Unmarshal(meaning, &want); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		got, err := DecodeBatch(data)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if diff := cmp.Diff(&want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s:\n%s", path, diff)
		}
	}
}

func TestTheExampleOfTheDocsDecodes(t *testing.T) {
	page, err := os.ReadFile("../../docs/contributing/formats.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```hex\n")
	example, _, _ = strings.Cut(example, "```")
	data, err := hex.DecodeString(regexp.MustCompile(`#.*|\s`).ReplaceAllString(example, ""))
	if err != nil {
		t.Fatal(err)
	}
	got, err := DecodeBatch(data)
	if err != nil {
		t.Fatal(err)
	}
	want := &Batch{Node: "n1", Incarnation: 7, Frames: []Frame{{Launch: "k", Seq: 1}}}
	for i := range 2 {
		in := Activity{Call: "MPI_Bcast", Kind: Collective, Comm: World, Position: uint64(12 + i), For: time.Duration(3-i) * time.Second}
		want.Frames[0].Ranks = append(want.Frames[0].Ranks, Rank{Rank: int32(4 + i), Phase: Active, State: ProcRunning, Activity: in})
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
