package scheduler

import (
	"os/exec"
	"testing"
)

func TestQuotedWordsReachARemoteShellUnchanged(t *testing.T) {
	out, err := exec.Command("sh", "-c", Quote("printf", "%s|", "a b", "it's", "$HOME;x")).Output()
	if want := "a b|it's|$HOME;x|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v", out, err)
	}
}
