package configfile

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type Limits struct {
	Stall time.Duration `yaml:"stall_after"`
}

type route struct {
	Name string `yaml:"name"`
	URL  string `yaml:"url" secret:"true"`
}

func (r route) Validate() error {
	if r.URL == "" {
		return errors.New("a route needs a url")
	}
	if strings.HasPrefix(r.URL, "ftp:") {
		return errors.New("url: not for the web")
	}
	return nil
}

type settings struct {
	Limits  `yaml:",inline"`
	Listen  string     `yaml:"listen"`
	Keep    int        `yaml:"keep"`
	Munge   bool       `yaml:"munge"`
	Address netip.Addr `yaml:"address"`
	CAFile  string     `yaml:"ca_file"`
	Data    string     `yaml:"data" path:"true"`
	Chat    []route    `yaml:"chat"`
}

const sample = `# A comment, with an accent: é
client:
  whatever: is another program's business
server:
  stall_after: 2d
  keep: 7
  munge: true
  address: 10.0.0.5
  ca_file: ca.pem
  data: /srv/rankwatch
  chat:
    - name: ops
      url_file: hook
`

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"plain":         func(s string) string { return s },
		"CRLF":          func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM and CRLF":  func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
		"quoted":        strings.NewReplacer(": 7", `: "7"`, "true", `"true"`).Replace,
		"yes":           strings.NewReplacer("true", "yes").Replace,
		"no last break": strings.TrimSpace,
	} {
		dir := t.TempDir()
		write(t, dir, "hook", save("https://chat.example.org/secret\n"))
		got := settings{Listen: "the default"}
		if err := Read(write(t, dir, "config.yaml", save(sample)), Server, &got); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want := settings{
			Limits{48 * time.Hour}, "the default", 7, true, netip.MustParseAddr("10.0.0.5"), filepath.Join(dir, "ca.pem"),
			"/srv/rankwatch", []route{{"ops", "https://chat.example.org/secret"}},
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMistakeIsRefusedWithItsLine(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"server:", "sever:", `line 4: unknown key "sever"; the keys here are client, server`},
		{"keep:", "kep:", `line 6: server: unknown key "kep"`},
		{"name:", "title:", `line 12: server.chat: unknown key "title"; the keys here are name, url, url_file`},
		{"2d", "30", `line 5: server.stall_after: expected a length of time such as 30s, 10m, 12h or 7d, not "30"`},
		{"2d", "-5s", "line 5: server.stall_after: expected a length of time"},
		{"7", "1.5", `line 6: server.keep: expected a whole number, not "1.5"`},
		{"7", "[7]", "line 6: server.keep: expected a whole number"},
		{"true", "maybe", `line 7: server.munge: expected true or false, not "maybe"`},
		{"10.0.0.5", "10.0.0", "line 8: server.address: ParseAddr"},
		{"munge: true", "keep: 8", "line 7: server.keep: already set on line 6"},
		{"name: ops", "url: x", "line 13: server.chat.url_file: already set on line 12"},
		{"url_file: hook", "url_file: absent", "line 13: server.chat.url_file: read a secret: open "},
		{"url_file: hook", "url_file: config.yaml", "must hold one line"},
		{"      url_file: hook\n", "", "line 12: server.chat: a route needs a url"},
		{"url_file: hook", "url: ftp://x", "line 13: server.chat: url: not for the web"},
		{"    - name", "      name", "line 12: server.chat: expected a list"},
		{"  keep", "\tkeep", "tab"},
		{"server:", "---\nserver:", "line 4: a second document"},
	} {
		dir := t.TempDir()
		write(t, dir, "hook", "https://chat.example.org/secret")
		path := write(t, dir, "config.yaml", strings.ReplaceAll(strings.Replace(sample, c.from, c.to, 1), "\n", "\r\n"))
		err := Read(path, Server, &settings{})
		if err == nil || !strings.HasPrefix(err.Error(), path+": line ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q for %q: got %v, want %q", c.to, c.from, err, c.want)
		}
	}
}

func TestEmptyFileChangesNothing(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "server:\n", "server:\n  keep:\n"} {
		got := settings{Keep: 3}
		if err := Read(write(t, t.TempDir(), "config.yaml", text), Server, &got); err != nil || got.Keep != 3 {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestNamedFileMustExist(t *testing.T) {
	if err := Load(filepath.Join(t.TempDir(), "absent.yaml"), Server, &settings{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestTextThatLooksLikeANumberIsKeptAsWritten(t *testing.T) {
	for _, text := range []string{"0123", "1.50", "1e3", "0x1F", "yes"} {
		var got settings
		if err := Read(write(t, t.TempDir(), "config.yaml", "server:\n  listen: "+text), Server, &got); err != nil || got.Listen != text {
			t.Errorf("%s is read as %q, %v", text, got.Listen, err)
		}
	}
}

func TestMisplacedSecretIsNotRepeated(t *testing.T) {
	for _, text := range []string{
		"server: hunter2", "server:\n  chat: hunter2", "server:\n  chat: [hunter2]", "server:\n  chat: [{url: [hunter2]}]",
		"server:\n  chat: [{url: hunter2, title: ops}]", "server:\n  chat: [{url: @hunter2}]",
	} {
		err := Read(write(t, t.TempDir(), "config.yaml", text), Server, &settings{})
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
