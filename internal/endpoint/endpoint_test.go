package endpoint

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/internal/configfile"
)

// setUp gives the test a home of its own, and a config file with that text.
func setUp(t *testing.T, config string) (file func(name, text string) string) {
	dir := t.TempDir()
	file = func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for _, name := range []string{ServerVariable, TokenVariable, TokenVariable + "_FILE", ClusterVariable, CAFileVariable, FingerprintVariable} {
		t.Setenv(name, "")
	}
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv(configfile.Variable, file("config.yaml", config))
	return file
}

func want(t *testing.T, url, token string) {
	t.Helper()
	if e, err := Resolve(os.Getenv); err != nil || e.URL != url || e.Token != token {
		t.Errorf("got %q with %q, %v; want %q with %q", e.URL, e.Token, err, url, token)
	}
}

func TestVariablesWinOverTheFile(t *testing.T) {
	file := setUp(t, "client:\n  server: https://site.example.org/rankwatch/\n  token_file: token\n")
	file("token", "from-config\n")
	want(t, "https://site.example.org/rankwatch", "from-config")
	t.Setenv(TokenVariable+"_FILE", file("other", "from-file\r\n"))
	want(t, "https://site.example.org/rankwatch", "from-file")
	t.Setenv(TokenVariable, "from-variable")
	t.Setenv(ServerVariable, "http://127.0.0.1:1")
	want(t, "http://127.0.0.1:1", "from-variable")
}

func TestAFilesTokenAndFingerprintAreForItsServer(t *testing.T) {
	fingerprint := "sha256//" + strings.Repeat("A", 43) + "="
	setUp(t, "client: {server: 'https://site/', token: sites, fingerprint: '"+fingerprint+"'}")
	for server, given := range map[string][2]string{"https://site": {"sites", fingerprint}, "https://colleague": {"", "https://colleague"}} {
		t.Setenv(ServerVariable, server)
		if e, err := Resolve(os.Getenv); err != nil || given != [2]string{e.Token, e.Audience()} {
			t.Errorf("%s gets the token %q, or a credential for %q: %v", server, e.Token, e.Audience(), err)
		}
	}
}

func TestLocalServersTokenGoesOnlyToIt(t *testing.T) {
	file := setUp(t, "")
	withdraw, err := Advertise(Local{URL: "http://127.0.0.1:2", TokenFile: file("admin-token", "local")})
	if err != nil {
		t.Fatal(err)
	}
	want(t, "http://127.0.0.1:2", "local")
	t.Setenv(ServerVariable, "http://127.0.0.1:2/")
	want(t, "http://127.0.0.1:2", "local")
	t.Setenv(ServerVariable, "http://127.0.0.1:3")
	want(t, "http://127.0.0.1:3", "")

	t.Setenv(ServerVariable, "")
	withdraw()
	if _, err := Resolve(os.Getenv); !errors.Is(err, ErrNoServer) {
		t.Errorf("after the server has gone: %v", err)
	}
}

func TestOlderServerIsFoundAgainOnceANewerHasGone(t *testing.T) {
	setUp(t, "")
	_, err := writeNote(os.Getppid(), Local{URL: "http://127.0.0.1:2"})
	withdraw, failed := Advertise(Local{URL: "http://127.0.0.1:3"})
	if err := errors.Join(err, failed); err != nil {
		t.Fatal(err)
	}
	want(t, "http://127.0.0.1:3", "")
	withdraw()
	want(t, "http://127.0.0.1:2", "")
}

func TestNoteOfADeadServerIsIgnored(t *testing.T) {
	setUp(t, "")
	dead := exec.CommandContext(t.Context(), "true")
	if err := dead.Run(); err != nil {
		t.Fatal(err)
	}
	if _, err := writeNote(dead.Process.Pid, Local{URL: "http://127.0.0.1:2"}); err != nil {
		t.Fatal(err)
	}
	if _, err := Resolve(os.Getenv); !errors.Is(err, ErrNoServer) {
		t.Errorf("got %v", err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	file := setUp(t, "")
	for _, c := range [][3]string{
		{ServerVariable, "head:8080", "is not a URL"},
		{CAFileVariable, file("ca.pem", "not a certificate"), "holds no PEM certificate"},
		{TokenVariable + "_FILE", file("empty", "\n"), "must hold one line"},
		{TokenVariable, "two\nlines", "not a token"},
	} {
		t.Run(c[0], func(t *testing.T) {
			t.Setenv(ServerVariable, "http://127.0.0.1:1")
			t.Setenv(c[0], c[1])
			if _, err := Resolve(os.Getenv); err == nil || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("got %v, want %q", err, c[2])
			}
		})
	}
}
