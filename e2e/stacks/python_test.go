package stacks

import (
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestAttachTakesASerialScript(t *testing.T) {
	script := rig.Start(t, rig.CleanEnv(t), "sh", "-c", "env -u PYTHONUNBUFFERED /usr/bin/python3 $0; true", rig.Path("e2e/stacks/testdata/serial.py"))
	rig.Eventually(t, "the script to stand still", func() (bool, any) { return strings.Contains(script.Stderr(), "ready"), script.Stderr() })
	attach := attachTo(t, script)
	wantText(t, attach.Stderr(), "found 1 of 1 rank")
	wantText(t, attach.Stdout(), "serial.py:23", "Their child processes", "serial.py:9", "serial.py:14  (holds the GIL)", "| not flushed")
	if strings.Contains(attach.Stdout(), "_PyEval") {
		t.Errorf("the interpreter's own frames are shown:\n%s", attach.Stdout())
	}
}
