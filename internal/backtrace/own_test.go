package backtrace_test

import (
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestTheProgramsOwnFrame(t *testing.T) {
	const lib, packages = "/env/lib/python3.12/", "/env/lib/python3.12/site-packages/"
	for files, want := range map[string]string{
		packages + "torch/_tensor.py " + packages + "lightning/loop.py /home/a/model.py /home/a/train.py": "/home/a/model.py",
		lib + "queue.py " + packages + "torch/data.py " + packages + "tool/cli.py /env/bin/tool":          packages + "tool/cli.py",
		packages + "torch/_tensor.py /home/a/bin/train":                                                   "/home/a/bin/train",
		lib + "threading.py <frozen": "",
	} {
		var frames []wire.Site
		for file := range strings.FieldsSeq(files) {
			frames = append(frames, wire.Site{Function: "<module>", File: file, Line: 1})
		}
		if got := backtrace.OwnSite(frames).File; got != want {
			t.Errorf("of %s it is %q", files, got)
		}
	}
}
