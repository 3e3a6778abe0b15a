package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestDoctorSaysWhatToFix(t *testing.T) {
	server := rig.Serve(t)
	viewer := server.Command(t, "token", "create", "screen", "--role", "viewer")
	viewer.Wait()
	for _, c := range []struct{ setting, want string }{
		{"NOTHING=wrong", "the token is accepted"},
		{"RANKWATCH_SERVER=http://" + rig.FreeAddress(t, "127.0.0.1"), "connection refused"},
		{"RANKWATCH_TOKEN=a-token-that-nobody-made", "does not accept the token"},
		{"RANKWATCH_TOKEN=" + strings.TrimSpace(viewer.Stdout()), "cannot report on jobs"},
		{"RANKWATCH_TOKEN=", "there is no token"},
		{"RANKWATCH_SHM=/no/such/folder", "set RANKWATCH_SHM"},
		{"RANKWATCH_PROBE_DIR=/dev/null/probe", "Set RANKWATCH_PROBE_DIR"},
		{"RANKWATCH_DISABLE=1", "Unset it"},
	} {
		// It is to find no scheduler or MUNGE of the developer's to ask.
		doctor := rig.Start(t, slices.Concat(server.Env, []string{"PATH=", "RANKWATCH_MUNGE_SOCKET=/no/such/socket", c.setting}), rig.Binary(t), "doctor")
		if healthy := doctor.Wait() == 0; healthy != (c.setting == "NOTHING=wrong") || !strings.Contains(doctor.Stdout(), c.want) {
			t.Errorf("with %s, want %q:\n%s", c.setting, c.want, doctor.Stdout())
		}
	}
}
