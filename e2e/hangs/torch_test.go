//go:build torch

package hangs

import (
	"slices"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestPyTorchCases(t *testing.T) {
	s := serve(t)
	for _, c := range readCases(t) {
		for _, torch := range rig.Torches() {
			if slices.Contains(c.MPI, gloo) && (torch == rig.Torch || *everyMPI || c.name == "torch-ddp-uneven-batches") {
				c.runWith(t, s, string(torch), func(t *testing.T) []string { return torch.Torchrun(t, c.Ranks, rig.Case(t, c.name)) })
			}
		}
	}
}
