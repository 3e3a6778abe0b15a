package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestCardsAgreeWithTheVerdict(t *testing.T) {
	server := rig.Serve(t, "--stall-after", "3s")
	browser := signedIn(t, server)
	for name, check := range map[string]func(*chromium.Tab, *rig.Process){
		"recv-wrong-tag": func(tab *chromium.Tab, _ *rig.Process) {
			tab.Sees("#waits", "Rank 0", "Rank 1", "Ranks 2-3")
			lacks(tab, "#waits", "any of")
			tab.Await(noArrowInABox + ` && document.querySelectorAll("#waits .arrow.cycle").length === 2`)
			tab.Await(`(waits.scrollIntoView(), true)`)
		},
		"collective-order-swapped": func(tab *chromium.Tab, _ *rig.Process) {
			tab.Sees("#arrivals", "Collective #21", "the calls differ", "MPI_Bcast 3", "MPI_Allreduce 0-2")
			lacks(tab, "#arrivals", "4 of 4")
		},
		"bcast-root-mismatch": func(tab *chromium.Tab, _ *rig.Process) {
			tab.Sees("#arrivals", "MPI_Bcast with root 0 2", "MPI_Bcast with root 2 0-1,3")
			tab.Sees("#groups", "with root 0", "with root 2")
		},
		"subcomm-skipped-reduction": func(tab *chromium.Tab, job *rig.Process) {
			tab.Set("#mode", "lag")
			tab.Sees("#legend", "behind")
			before := tab.Text("#legend")
			job.Stop()
			tab.Sees("#verdict", "while it was held up")
			tab.Go(chromium.Value[string](tab, "location.href"))
			tab.Sees("#legend", before)
		},
	} {
		t.Run(name, func(t *testing.T) {
			tab := browser.For(t)
			launch := rig.OpenMPI.Launch(4, rig.OpenMPI.Compile(t, rig.Case(t, name))...)
			job, page := runJob(t, server, name, append([]string{"env", "OMPI_MCA_mpi_yield_when_idle=1", "nice", "-n", "19"}, launch...)...)
			tab.Go(page)
			tab.Sees("#verdict", "Hung")
			check(tab, job)
			tab.Audit(name)
		})
	}
	t.Run("details", func(t *testing.T) { describeAWrappedLaunch(t, browser.For(t), server) })
	t.Run("time spent", func(t *testing.T) { findTheSlowRank(t, browser.For(t), server) })
}

const noArrowInABox = `[...document.querySelectorAll("#waits .arrow")].every(arrow => [...document.querySelectorAll("#waits g")].every(box => {
	const {e, f} = box.transform.baseVal[0].matrix, {width, height} = box.querySelector("rect").getBBox();
	return Array.from({length: arrow.getTotalLength()}, (_, i) => arrow.getPointAtLength(i))
		.every(({x, y}) => x <= e || x >= e + width || y <= f + 1 || y >= f + height - 1);
}))`

func describeAWrappedLaunch(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	wrapper := filepath.Join(t.TempDir(), "wrapper")
	if err := os.WriteFile(wrapper, []byte(`sleep 0.5; export OMPI_MCA_btl=self,vader; "$@"`), 0o600); err != nil {
		t.Fatal(err)
	}
	solver := rig.OpenMPI.Compile(t, rig.Path("e2e", "browser", "testdata", "solver.c"))[0]
	launch := rig.OpenMPI.Launch(1, "sh", wrapper, solver, "no such lock", ":", "-n", "1", "sh", wrapper, solver, "other", strings.Repeat("long", 400))
	_, page := runJob(t, server, "wrapped", append([]string{"env", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_mpi_yield_when_idle=1"}, launch...)...)
	tab.Go(page + "/details")
	tab.Sees("#software", "OMPI_MCA_btl=self,vader")
	tab.Sees("#job", " 'no such lock'", " : sh ", " other longlong", "…")
	tab.Audit("details")
}

func findTheSlowRank(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	// Its steps take as long as those between even moments would, and it computes for a half of each, rank 2 for 1.3 times that.
	const history, step = 10_000 * time.Second, 10 * time.Second
	job := simulate(t, server, simulated.Spec{Name: "uneven", Ranks: 4, History: history, Interval: step / 20, Edit: func(_ int, frame *wire.Frame) {
		for i := range frame.Ranks {
			frame.Ranks[i].Activity = wire.Activity{}
			if beat := frame.Seq % 20; beat >= 13 || beat >= 10 && i != 2 {
				frame.Ranks[i].Call = "MPI_Allreduce"
			}
		}
	}})
	tab.Go(fmt.Sprintf("%s/jobs/%d/time", server.URL, job.ID))
	tab.Sees(".profile h2", "Rank 2 Ranks 0-1,3")
	tab.Await(`[65, 50].every((share, i) => Math.abs(share - /outside MPI\s+([\d.]+)%/.exec(document.querySelectorAll(".profile")[i].innerText)[1]) < 8)`)
	tab.Audit("time")
}
