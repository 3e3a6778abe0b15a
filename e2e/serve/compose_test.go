package serve_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

type service struct {
	Command     []string
	User        string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Volumes     []any
}

// composeConfig runs `docker compose config`, or the older docker-compose, with no .env file.
func composeConfig(t *testing.T, env ...string) ([]byte, error) {
	t.Helper()
	empty := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	command := []string{"docker", "compose"}
	if exec.Command("docker", "compose", "version").Run() != nil {
		command = []string{"docker-compose"}
	}
	cmd := exec.Command(command[0], append(command[1:], "--env-file", empty, "-f", rig.Path("docker-compose.yml"), "config")...)
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+os.Getenv("HOME"))
	return cmd.CombinedOutput()
}

func TestComposeHasNoDefaultPassword(t *testing.T) {
	for missing, given := range map[string]string{"POSTGRES_PASSWORD": "RANKWATCH_ADMIN_TOKEN", "RANKWATCH_ADMIN_TOKEN": "POSTGRES_PASSWORD"} {
		if out, err := composeConfig(t, given+"=x"); err == nil || !strings.Contains(string(out), "set "+missing) {
			t.Errorf("without %s: %v\n%s", missing, err, out)
		}
	}
}

// No container runs here. The file's server command does, with the file's
// variables, against a Postgres that it did not start.
func TestComposeCommandRunsAgainstAnOutsidePostgres(t *testing.T) {
	const token = "an-admin-token-for-tests"
	out, err := composeConfig(t, "POSTGRES_PASSWORD=x", "RANKWATCH_ADMIN_TOKEN="+token)
	var file struct{ Services map[string]service }
	if err != nil || yaml.Unmarshal(out, &file) != nil || len(file.Services["postgres"].Volumes) == 0 {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, s := range file.Services {
		if s.User == "" || s.User == "root" || len(s.Healthcheck.Test) == 0 {
			t.Errorf("%s runs as %q with the health check %q", name, s.User, s.Healthcheck.Test)
		}
	}

	server, address := file.Services["server"], rig.FreeAddress(t, "127.0.0.1")
	server.Environment["RANKWATCH_DATABASE_URL"] = pgtest.URL(t)
	env := []string{"HOME=/dev/null"} // the container can write nowhere
	for name, value := range server.Environment {
		env = append(env, name+"="+value)
	}
	command := strings.Fields(strings.Replace(strings.Join(server.Command, " "), "0.0.0.0:8080", address, 1))
	s := rig.Server{Process: rig.Start(t, env, append([]string{rig.Binary(t)}, command...)...), URL: "http://" + address, Token: token}
	rig.Eventually(t, "the server to list its jobs", func() (bool, any) {
		body, err := s.Fetch("/api/v1/jobs", "application/json")
		return strings.Contains(string(body), `"jobs":[]`), err
	})
}
