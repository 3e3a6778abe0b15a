package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rankwatch/rankwatch/internal/configfile"
)

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

// setThrough reports whether a variable sets a flag, trying a value of each kind.
func setThrough(t *testing.T, cmd *cobra.Command, flag *pflag.Flag, variable string) bool {
	defer t.Setenv(variable, "")
	for _, value := range []string{flag.DefValue, "1", "1s", "report"} {
		t.Setenv(variable, value)
		if readVariables(cmd) == nil && flag.Changed {
			return true
		}
	}
	return false
}

func TestEveryFlagHasTheVariableThatItsHelpNames(t *testing.T) {
	checked := 0
	eachCommand(newRoot(), func(cmd *cobra.Command) {
		// A hidden command is started by rankwatch itself, and may ignore a job's variables.
		if cmd.HasParent() && !cmd.Hidden && (cmd.PersistentPreRun != nil || cmd.PersistentPreRunE != nil) {
			t.Errorf("%s has a hook that hides the root's, which reads the variables", cmd.CommandPath())
		}
		ownFlags(cmd, func(flag *pflag.Flag) {
			_, named, _ := strings.Cut(flag.Usage, " ["+variablePrefix)
			variable := variablePrefix + strings.TrimSuffix(named, "]")
			if checked++; !setThrough(t, cmd, flag, variable) {
				t.Errorf("%s does not set %s --%s", variable, cmd.CommandPath(), flag.Name)
			}
		})
	})
	if checked < 20 {
		t.Errorf("found only %d flags", checked)
	}
}

func loadServe(t *testing.T, config string, args ...string) (*serveSettings, error) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(configfile.Variable, path)
	settings := &serveSettings{}
	cmd := &cobra.Command{Use: "serve", RunE: func(cmd *cobra.Command, _ []string) error { return settings.load(cmd) }}
	settings.addFlags(cmd.Flags())
	root := newRoot()
	root.ResetCommands()
	root.AddCommand(cmd)
	root.SetArgs(append([]string{"serve"}, args...))
	return settings, root.Execute()
}

func TestFlagWinsOverVariableAndVariableOverFile(t *testing.T) {
	t.Setenv("RANKWATCH_STALL_AFTER", "2s")
	t.Setenv("RANKWATCH_HUNG_AFTER", "2m")
	t.Setenv("RANKWATCH_PUBLIC_URL", "https://any.example.org")
	t.Setenv("RANKWATCH_SERVE_PUBLIC_URL", "https://serve.example.org")
	got, err := loadServe(t, "server:\n  stall_after: 3s\n  hung_after: 3m\n  data: /from/file\n", "--stall-after", "1s")
	if err != nil {
		t.Fatal(err)
	}
	if got.StallAfter != time.Second || got.HungAfter != 2*time.Minute || got.Data != "/from/file" ||
		got.PublicURL != "https://serve.example.org" || got.Listen != "127.0.0.1:8080" {
		t.Errorf("got %+v", got)
	}
}

func TestBadVariableIsNamed(t *testing.T) {
	for name, value := range map[string]string{"RANKWATCH_STALL_AFTER": "soon", "RANKWATCH_ADMIN_TOKEN_FILE": "/absent"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if _, err := loadServe(t, ""); err == nil || !strings.HasPrefix(err.Error(), name+": ") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestGlobalFlagsReachAJobAndLeaveThisProcessAlone(t *testing.T) {
	t.Setenv("RANKWATCH_SERVER", "http://127.0.0.1:1")
	t.Setenv("RANKWATCH_TOKEN", "from-variable")
	var got []string
	root := newRoot()
	root.AddCommand(&cobra.Command{Use: "job", Run: func(cmd *cobra.Command, _ []string) { got = environ(cmd.Context()) }})
	root.SetArgs([]string{"job", "--server", "http://127.0.0.1:2", "--token-file", "token"})
	before := os.Environ()
	if err := root.Execute(); err != nil || !slices.Equal(os.Environ(), before) {
		t.Fatalf("it failed, or changed the environment: %v", err)
	}
	tokenFile, _ := filepath.Abs("token")
	for entry, want := range map[string]bool{
		"RANKWATCH_SERVER=http://127.0.0.1:2": true, "RANKWATCH_TOKEN_FILE=" + tokenFile: true,
		"RANKWATCH_SERVER=http://127.0.0.1:1": false, "RANKWATCH_TOKEN=from-variable": false,
	} {
		if slices.Contains(got, entry) != want {
			t.Errorf("a job gets %s: %v", entry, !want)
		}
	}
}
