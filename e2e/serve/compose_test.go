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
	Entrypoint  []string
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
	for bind, want := range map[string]string{"": "http://127.0.0.1:PORT\n", "192.0.2.7": "RANKWATCH_SERVER=https://192.0.2.7:PORT RANKWATCH_FINGERPRINT="} {
		out, err := composeConfig(t, "POSTGRES_PASSWORD=x", "RANKWATCH_ADMIN_TOKEN="+adminToken, "RANKWATCH_BIND="+bind)
		port := freePort(t)
		var file struct{ Services map[string]service }
		if err != nil || yaml.Unmarshal([]byte(strings.NewReplacer("$$", "$", "8080", port).Replace(string(out))), &file) != nil || len(file.Services["postgres"].Volumes) == 0 {
			t.Fatalf("%v\n%s", err, out)
		}
		for name, s := range file.Services {
			if s.User == "" || s.User == "root" || len(s.Healthcheck.Test) == 0 {
				t.Errorf("%s runs as %q with the health check %q", name, s.User, s.Healthcheck.Test)
			}
		}

		server := file.Services["server"]
		server.Environment["RANKWATCH_DATABASE_URL"] = pgtest.URL(t)
		env := []string{"HOME=/dev/null", "PATH=" + filepath.Dir(rig.Binary(t))} // the container can write nowhere
		for name, value := range server.Environment {
			env = append(env, name+"="+value)
		}
		p := rig.Start(t, env, append(server.Entrypoint, server.Command...)...)
		rig.Eventually(t, want, func() (bool, any) {
			return strings.Contains(p.Stdout(), strings.Replace(want, "PORT", port, 1)), p.Stdout() + p.Stderr()
		})
		if check := rig.Start(t, []string{"PATH=" + os.Getenv("PATH")}, "sh", "-c", server.Healthcheck.Test[1]); check.Wait() != 0 {
			t.Errorf("bound to %q, the health check fails", bind)
		}
		p.Stop()
	}
}
