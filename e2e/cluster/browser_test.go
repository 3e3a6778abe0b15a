//go:build cluster

package cluster

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// inABrowser follows a hang on three nodes, of which the last runs another program.
func (s *site) inABrowser(t *testing.T) {
	hang := s.hang[rig.MPICH]
	submitted := s.run(t, slurm.Name, "mpirun.mpich -n 3 nice "+hang+" : -n 1 nice "+hang+" 'other program'")
	job := s.awaitOne(t, submitted, inState("running"))
	tab := chromium.Open(t)
	tab.Go(s.server.URL + "/jobs/slurm:" + submitted.ID + "?group=node")
	tab.Keys("input[name=token]", s.server.Token+kb.Enter)
	tab.Sees("#verdict", "Hung", "Culprit Rank 2", "Node n2")
	tab.Sees("#moment", "4 ranks on 3 nodes")
	tab.Painted()
	tab.Keys("#grid", "c")
	tab.Sees("#tip", "Rank 2", "Node n2")
	tab.Audit("three-nodes")
	tab.Keys("#grid", "g3"+kb.Enter)
	tab.Sees("#panel", "Rank 3", "Node n3", "MPI_Allreduce")

	tab.Click("main nav a", "Stacks")
	tab.Sees("#tree", "Stacks of 4 of 4 ranks", "rank 2 culprit")
	tab.Click("main nav a", "Details")
	tab.Sees("#job", "n1, n2, n3", " : ", "'other program'")
	tab.Go(s.server.URL + "/?q=n3.site.example&cluster=" + job.Cluster)
	tab.Sees("#attention", submitted.Name)
}
