//go:build torch

package python_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/python"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestEveryVersion(t *testing.T) {
	for minor := 9; minor <= 14; minor++ {
		name := fmt.Sprint("python-3.", minor)
		t.Run(name, func(t *testing.T) { testInterpreter(t, rig.Conda(name).Path("bin/python")) })
	}
}

func TestAFreeThreadedBuildIsRefused(t *testing.T) {
	pid, _ := start(t, rig.Conda("free-threaded").Path("bin/python"), "busy.py")
	_, err := find(pid)
	if _, unknown := errors.AsType[*python.UnknownError](err); !unknown {
		t.Errorf("got %v", err)
	}
}
