package node

import (
	"os"
	"testing"
)

func TestAnEmptyFolderIsALeftover(t *testing.T) {
	dir := t.TempDir()
	if err := New(Config{Dir: dir, Leftovers: true}, nil).Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("the folder is still there: %v", err)
	}
}
