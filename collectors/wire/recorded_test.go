package wire

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
