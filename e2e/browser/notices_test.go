package browser_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestPagesSayWhatIsLeftOut(t *testing.T) {
	// The loop stands in for a launcher that gives its ranks one file.
	const launcher = `export PMI_SIZE=2 RANKWATCH_HUNG_AFTER=soon
		for rank in 0 1; do PMI_RANK=$rank sleep 600 >>"$0" 2>&1 & ranks="$ranks $!"; done
		trap 'kill $ranks' TERM INT; wait`
	server := rig.Serve(t)
	server.Run(t, "one file", "sh", "-c", launcher, filepath.Join(t.TempDir(), "log"))
	job := server.AwaitJob(t, "one file", func(job api.Job) bool { return job.LaunchID != 0 })
	page := fmt.Sprintf("%s/jobs/%d", server.URL, job.ID)

	tab := signedIn(t, server)
	tab.Go(page)
	tab.Sees("main", "RANKWATCH_HUNG_AFTER is ignored")
	tab.Go(page + "/output")
	tab.Sees("main", "The stdout of ranks 0-1 goes to a file that other ranks write to as well, and is not captured.")
}

func TestOwnerDeletesOutputAndRevocationSignsOut(t *testing.T) {
	server := rig.Serve(t)
	server.Run(t, "talker", rig.MPICH.Launch(1, "sh", "-c", "echo by mistake; sleep 600")...)
	job := server.AwaitJob(t, "talker", func(job api.Job) bool { return job.LaunchID != 0 })
	page := fmt.Sprintf("%s/jobs/%d", server.URL, job.ID)
	link := server.Command(t, "token", "create", "browser", "--user", job.User, "--link")
	link.Wait()

	tab := chromium.Open(t)
	tab.Go(strings.TrimSpace(link.Stdout()))
	tab.Go(page + "/output")
	tab.Sees("#log", "by mistake")
	chromium.Value[bool](tab, `(window.confirm = () => true, true)`)
	tab.Click("#delete-output", "Delete")
	tab.Sees("#log", "deleted by "+job.User)

	tab.Go(page)
	tab.Sees("#heading", "talker")
	tab.Expect("status of 401", "WebSocket connection to")
	server.Command(t, "token", "revoke", "1").Wait()
	tab.Sees("#offline", "You are signed out")
}
