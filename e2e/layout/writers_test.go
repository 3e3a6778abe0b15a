package layout_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

var writers = map[string]string{
	"server":        "own_certificate",
	"server/auth":   "oidc_names sessions sign_in_links signing_key tokens",
	"server/events": "event_counter events",
	"server/frames": "frames ingest_pulses latest_frames outages thinning",
	"server/jobs":   "jobs launch_nodes launch_runs launches listings program_runs ranks suspensions usage",
	"server/judge":  "health_changes incidents job_leases judges node_marks",
	"server/notify": "chat_outbox chat_routes",
	"server/output": "output output_usage",
	"server/policy": "actions",
	"server/stacks": "stack_reports stack_requests",
}

var write = regexp.MustCompile(`(?:INSERT INTO|UPDATE|DELETE FROM|TRUNCATE|MERGE INTO)\s+([a-z_]+)|CopyFrom\(.*Identifier\{"([a-z_]+)"`)

func TestEachTableHasOneWriter(t *testing.T) {
	for pkg, files := range list(t, "GoFiles") {
		var written []string
		for _, file := range files {
			source, err := os.ReadFile(filepath.Join(rig.Path(), pkg, file))
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range write.FindAllStringSubmatch(string(source), -1) {
				written = append(written, match[1]+match[2])
			}
		}
		slices.Sort(written)
		if got := strings.Join(slices.Compact(written), " "); got != writers[pkg] {
			t.Errorf("%s writes %q, and is listed with %q", pkg, got, writers[pkg])
		}
	}
}
