package postgres

import (
	"strings"
	"testing"
)

func TestWithNoPostgresTheErrorSaysHowToGetIt(t *testing.T) {
	_, err := chooseBinaries([]string{t.TempDir()}, 0)
	if err == nil || !strings.Contains(err.Error(), "apt install postgresql") {
		t.Errorf("got %v", err)
	}
}
