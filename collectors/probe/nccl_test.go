package probe_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestSimulatedNCCL(t *testing.T) {
	arm64, err := filepath.Abs("prebuilt/arm64.so")
	must(t, err)
	for compiler, emulator := range map[string][]string{
		"g++":                   nil,
		"aarch64-linux-gnu-g++": {"env", "-u", "LD_PRELOAD", "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_PRELOAD=" + arm64},
	} {
		t.Run(compiler, func(t *testing.T) {
			program := rig.SimulatedNCCL(t, compiler)
			run := func(steps string) (probe.Snapshot, string) {
				j := newJob(t, slices.Concat(emulator, []string{program, "0", "2"}, strings.Fields(steps), []string{"read"})...)
				stdin := j.with("TORCHELASTIC_RUN_ID=none", "RANK=0", "WORLD_SIZE=2").feed()
				j.start().until("it reads", func() bool { return strings.HasSuffix(j.stdout.String(), "reads\n") })
				rank := snapshot(t, j.page())
				must(t, stdin.Close())
				same(t, "status", j.wait(), 0)
				return rank, j.stdout.String()
			}

			rank, stdout := run("all_reduce exchange all_to_all barrier stall all_reduce exchange")
			same(t, "a result, and an exception", stdout, "42 thrown reads\n")
			same(t, "unfinished", rank.Detail.Pending, []wire.Op{
				{Call: "all_reduce", Kind: wire.Collective, Comm: wire.World, Position: 5, Root: wire.None, Peer: wire.None, Tag: wire.None, Bytes: -1},
				message("send", wire.Send, 1, wire.None, -1), message("recv", wire.Receive, 1, wire.None, -1),
			})
			traffic := rank.Detail.Traffic[0]
			same(t, "the call, doubts, failures, and messages sent and received",
				[]any{rank.Threads[0].Call, rank.Detail.Doubts, rank.Detail.Comms[0].Failures, traffic.Sent, traffic.Received},
				[]any{"", wire.OnGPU, uint32(1), uint64(2), uint64(1)})

			rank, _ = run("capture all_reduce")
			same(t, "after a capture", []any{rank.Detail.Doubts, len(rank.Detail.Pending)}, []any{wire.OnGPU | wire.UnseenWork, 0})
		})
	}
}
