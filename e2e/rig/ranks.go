package rig

import (
	"fmt"
	"testing"
)

// PID waits for a rank of a job to report, and returns its process id.
func (s *Server) PID(t testing.TB, jobID int64, rank int) (pid int) {
	t.Helper()
	Eventually(t, fmt.Sprint("the process of rank ", rank), func() (bool, any) {
		var page struct{ Ranks []struct{ Rank, PID int } }
		s.Get(t, fmt.Sprintf("/jobs/%d/ranks", jobID), &page)
		for _, r := range page.Ranks {
			if r.Rank == rank {
				pid = r.PID
			}
		}
		return pid > 0, page
	})
	return pid
}
