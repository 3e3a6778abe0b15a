package wire

import (
	"bytes"
	"compress/gzip"
	"reflect"
	"strings"
	"testing"
)

func zipped(text []byte) []byte {
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	_, _ = zipper.Write(text)
	_ = zipper.Close()
	return out.Bytes()
}

func TestStacksSurviveEncoding(t *testing.T) {
	main, call := StackFrame{Site: Site{"main", "a.c", 3}, Module: "app"}, StackFrame{Site: Site{Function: "PMPI_Recv"}, Call: "MPI_Recv"}
	want := StackReport{Order: 7, Node: "n1", Stacks: []Stack{
		{Rank: 0, Stdout: []byte("\x00\xff"), Threads: []ThreadStack{{TID: 1, Frames: []StackFrame{call, main}, Moving: 1, Samples: 3}}},
		{Rank: 1, Threads: []ThreadStack{{TID: 2, Frames: []StackFrame{main}, Partial: true}, {TID: 3, Frames: []StackFrame{call, main}}}},
		{Rank: 2, Missing: StackInKernel, Detail: "nfs_wait"},
	}}
	encoded, err := EncodeStacks(want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := DecodeStacks(encoded); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFrameIsNativeUnlessItNamesALanguage(t *testing.T) {
	report, err := DecodeStacks(zipped([]byte(`{"frames":[{"function":"main"},{"function":"main","language":"python"}],
		"traces":["AAE="],"stacks":[{"threads":[{"trace":0}]}]}`)))
	if err != nil {
		t.Fatal(err)
	}
	if frames := report.Stacks[0].Threads[0].Frames; frames[0].Language != Native || frames[1].Language != "python" {
		t.Errorf("the frames are %+v", frames)
	}
}

func TestBadStacksAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"traces":["AA=="]}`:                                   "frame 0 is not in the report",
		`{"stacks":[{"threads":[{"trace":0}]}]}`:                "trace 0 is not in the report",
		`{"stacks":[{"rank":-1}]}`:                              "negative",
		`{"traces":[""],"stacks":[{"threads":[{"moving":1}]}]}`: "cannot be moving",
		strings.Repeat("0,", maxStackText/32):                   "unpacks to more",
	} {
		if _, err := DecodeStacks(zipped([]byte(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecodeStacks(f *testing.F) {
	f.Add([]byte(`{"frames":[{"function":"main"}],"traces":["AAA="],"stacks":[{"rank":1,"threads":[{"trace":0,"moving":1}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if report, err := DecodeStacks(zipped(text)); err == nil {
			if _, err := EncodeStacks(report); err != nil {
				t.Error(err)
			}
		}
	})
}
