package explain

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const (
	unevenBatches = "Ranks that run different numbers of steps get out of step like this. Give each the same number of batches " +
		"(DistributedSampler, drop_last, or DDP's join()), and let none skip a step or a collective on its own data. " +
		"Equal collectives pair up silently, so the cause may lie steps before this line."
	loneBarrier = "A barrier needs every rank of its group. Look for one inside a branch such as `if rank == 0`, or for a rank with fewer batches " +
		"than the others (DistributedSampler, drop_last, or DDP's join())."
	stuckLoader = "`rankwatch stacks` shows the worker's stack. A lock that was held when it was forked is never released: " +
		"try num_workers=0, or multiprocessing_context=\"spawn\"."
	idleLoader = "`rankwatch stacks` shows the worker's stack. Check the storage or the service that it reads from."
	slowLoader = "`rankwatch stacks` shows the worker's stack. Look for a sample that it cannot finish; if one is meant to take this long, raise --busy-after on `run`."
)

func (w *writer) isTorch() bool { return w.Runtime == calls.Torch }

// torchAdvice puts next steps that fit PyTorch in the place of those for MPI.
func (w *writer) torchAdvice() {
	switch e := w.Evidence.(type) {
	case diagnose.Mismatch:
		has := func(call string) bool {
			return slices.ContainsFunc(e.Variants, func(v diagnose.Variant) bool { return v.Call == call })
		}
		switch {
		case e.Variants[0].Call == e.Variants[1].Call && e.Variants[0].Root == e.Variants[1].Root:
			w.v.NextStep = "Every rank must pass tensors of one size and dtype. Compare their shapes; under DDP, compare the ranks' models."
		case e.Variants[0].Call == e.Variants[1].Call:
			w.v.NextStep = "Every rank must name the same src or dst."
		case e.Variants[0].Call == "barrier":
			w.v.NextStep = loneBarrier + " Equal collectives pair up silently, so one that it skipped earlier shows only here."
		case has("all_reduce") || has("all_gather_into_tensor") || has("reduce_scatter_tensor"):
			w.v.NextStep = unevenBatches
		default:
			w.v.NextStep = "Every rank of a group must make the same collective calls in the same order. Look for one inside a branch such as `if rank == 0`."
		}
	case diagnose.ExtraCall:
		w.v.NextStep = pick(e.Op.Call == "barrier", loneBarrier, unevenBatches)
	case diagnose.Deadlock:
		switch e.Omission.Kind {
		case diagnose.NoReceive:
			w.v.NextStep = "A send blocks until it is received. Have one side receive first, or use isend and irecv, or batch_isend_irecv."
		case diagnose.SkippedCollective:
			w.v.NextStep = "Ranks that share several groups must use them in the same order. Compare the order at those lines."
		}
	case diagnose.UnseenWaits:
		if _, some := w.Waiting["new_group"]; some {
			w.v.NextStep = "Every rank must call new_group, even one that is not a member, and all in the same order."
		}
	case diagnose.MatchingCalls:
		if w.Kind == api.StuckInInit {
			w.v.NextStep = "Check that all have the same MASTER_ADDR and MASTER_PORT, and that GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME names an interface on which the nodes reach each other."
		}
	}
}
