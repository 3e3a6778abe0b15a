package identity

import (
	"fmt"
	"strings"
)

const torchPrefix = "torch-"

// torchrunPlace leaves the count of restarts out of the launch's name, as nodes disagree on
// it. So the name comes again, and the collector adds which run it is.
func (e Env) torchrunPlace() (Place, bool) {
	rank, ok := e.Number("RANK")
	if !ok || e["TORCHELASTIC_RUN_ID"] == "" {
		return Place{}, false
	}
	size, _ := e.Number("WORLD_SIZE")
	meeting := fmt.Sprintf("%q %q %q %d", e["TORCHELASTIC_RUN_ID"], e["MASTER_ADDR"], e["MASTER_PORT"], size)
	return Place{torchPrefix + DigestOf(meeting), rank, size}, true
}

// TorchPlace is that of a rank that no launcher has numbered, by a hash of where its world meets.
func (e Env) TorchPlace(world uint64, rank, size int) Place {
	return Place{fmt.Sprintf("%sworld-%x%s", torchPrefix, world, e.RunSuffix()), int32(rank), int32(size)}
}

// FromTorch reports whether PyTorch gave the rank, and so whether its launch's name can come again.
func (p Place) FromTorch() bool { return strings.HasPrefix(p.Launch, torchPrefix) }
