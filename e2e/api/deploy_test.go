package api_test

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

// serveBinary starts `rankwatch serve` on a database of the test's.
func serveBinary(t *testing.T, flags ...string) (*rig.Server, *site) {
	t.Helper()
	database := pgtest.URL(t)
	server := rig.Serve(t, append(flags, "--database-url", database)...)
	db, err := pgxpool.New(t.Context(), database)
	must(t, err)
	t.Cleanup(db.Close)
	return server, &site{t: t, url: server.URL, db: db}
}

// browse gets a page as a browser does, and returns where it ended up.
func browse(t *testing.T, browser *http.Client, address string) (landed, page string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	must(t, err)
	request.Header.Set("Accept", "text/html")
	response, err := browser.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	same(t, address, response.StatusCode, http.StatusOK)
	return response.Request.URL.String(), string(body)
}

func newBrowser() *http.Client {
	jar, _ := cookiejar.New(nil)
	return &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
}

func TestServeThenRunWithNothingToConfigure(t *testing.T) {
	t.Parallel()
	env, data := rig.CleanEnv(t), filepath.Join(t.TempDir(), "data")
	start := func(args ...string) *rig.Process {
		return rig.Start(t, env, append([]string{rig.Binary(t)}, args...)...)
	}
	serve := func() (*rig.Process, *url.URL) {
		p := rig.Start(t, env, "nohup", rig.Binary(t), "serve", "--listen", "127.0.0.1:0", "--data", data)
		awaitOutput(t, p, "Watch a job")
		must(t, p.Cmd.Process.Signal(syscall.SIGHUP)) // as when its user logs out
		link, err := url.Parse(regexp.MustCompile(`http://\S+/signin\S+`).FindString(p.Stdout()))
		must(t, err)
		return p, link
	}
	contains(t, finish(t, start("status"), 1), "start one with `rankwatch serve`")

	first, link := serve()
	job := append([]string{"run", "--name", "greeter", "--"}, rig.MPICH.Launch(2, "echo", "hello")...)
	same(t, "the job's output", finish(t, start(job...), 0), "hello\nhello\n")
	contains(t, finish(t, start("status"), 0), "greeter", "completed")
	rig.Eventually(t, "rank 1's output", func() (bool, any) {
		logs := start("logs", "1")
		logs.Wait()
		return strings.Contains(logs.Stdout(), "[1] hello\n"), logs.Stdout() + logs.Stderr()
	})
	landed, page := browse(t, newBrowser(), link.String())
	same(t, "the link leads to", landed, "http://"+link.Host+"/")
	contains(t, page, "greeter")

	first.Stop()
	contains(t, finish(t, start("status"), 1), "no server is known")
	token, err := os.ReadFile(filepath.Join(data, "admin-token"))
	must(t, err)
	second, again := serve()
	if log := first.Stdout() + first.Stderr() + second.Stdout() + second.Stderr(); strings.Contains(log, strings.TrimSpace(string(token))) {
		t.Errorf("the admin token is in the log:\n%s", log)
	}
	s := &site{t: t, url: "http://" + again.Host}
	same(t, "the first link, again", s.send("", "GET", link.RequestURI(), nil).status, http.StatusUnauthorized)
	same(t, "the token after a restart", s.send(strings.TrimSpace(string(token)), "GET", "/api/v1/me", nil).status, http.StatusOK)
	another := start("signin")
	finish(t, another, 0)
	_, page = browse(t, newBrowser(), strings.TrimSpace(another.Stdout()))
	contains(t, page, "greeter")
}

// issueCertificate makes a CA in dir, as ca.pem, and has it sign cert.pem for key.pem.
func issueCertificate(t *testing.T, dir string) {
	const key = " -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
	for _, command := range []string{
		"req -x509 -subj /CN=site-ca -keyout ca.key -out ca.pem" + key,
		"req -x509 -subj /CN=head -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem" + key,
	} {
		cmd := exec.CommandContext(t.Context(), "openssl", strings.Fields(command)...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("openssl: %v: %s", err, out)
		}
	}
}

func TestOneConfigFileWithTLSAndSecretsFromFiles(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), rig.FreeAddress(t, "127.0.0.1")
	issueCertificate(t, dir)
	config := strings.ReplaceAll("\uFEFF"+`client:
  server: https://ADDRESS
  token_file: admin-token
  ca_file: ca.pem
server:
  listen: ADDRESS
  database_url_file: database
  tls_cert: cert.pem
  tls_key: key.pem
  auth:
    admin_token_file: admin-token
`, "ADDRESS", address)
	for name, text := range map[string]string{
		"config.yaml": config, "admin-token": adminToken + "\n", "database": pgtest.URL(t) + "\n",
		"no-ca.yaml": strings.Replace(config, "ca_file", "#", 1), "typo.yaml": strings.Replace(config, "tls_key", "tls_kye", 1),
		"bad.yaml": strings.Replace(config, "tls_key: key.pem", "public_url: head:8080", 1),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	}
	start := func(config string, args ...string) *rig.Process {
		return rig.Start(t, rig.CleanEnv(t), append([]string{rig.Binary(t), "--config", filepath.Join(dir, config)}, args...)...)
	}
	contains(t, finish(t, start("typo.yaml", "serve"), 1), `typo.yaml: line 9: server: unknown key "tls_kye"`)
	contains(t, finish(t, start("bad.yaml", "serve"), 1), `bad.yaml: line 9: server: public_url: "head:8080" is not a URL`)

	serve := start("config.yaml", "serve")
	awaitOutput(t, serve, "serving https://"+address)
	job := append([]string{"run", "--name", "over-tls", "--"}, rig.MPICH.Launch(2, "echo", "hello")...)
	same(t, "the job's output", finish(t, start("config.yaml", job...), 0), "hello\nhello\n")
	rig.Eventually(t, "the collector's report", func() (bool, any) {
		logs := start("config.yaml", "logs", "1", "--rank", "1")
		logs.Wait()
		return logs.Stdout() == "hello\n", logs.Stdout() + logs.Stderr()
	})
	contains(t, finish(t, start("no-ca.yaml", "status"), 1), "unknown authority", "--ca-file")
	if strings.Contains(serve.Stdout()+serve.Stderr(), adminToken) {
		t.Error("the server printed a token that it was given")
	}
}

func TestTwoServersUnderAPrefixBehindAProxy(t *testing.T) {
	t.Parallel()
	var servers [2]*url.URL
	var turn atomic.Int64
	// One server gets paths whole; the other, as from nginx, without the prefix.
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		i := turn.Add(1) % 2
		if i == 1 {
			r.Out.URL.Path = strings.TrimPrefix(r.Out.URL.Path, "/hpc/rankwatch")
		}
		r.SetURL(servers[i])
	}})
	db, public := pgtest.New(t), "https://"+proxy.Listener.Addr().String()+"/hpc/rankwatch"
	var s *site
	for i := range servers {
		s = newSiteOn(t, db, server.Config{PublicURL: public})
		servers[i], _ = url.Parse(s.url)
	}
	proxy.StartTLS()
	defer proxy.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600))

	ann := s.token(auth.RoleUser, "ann")
	s.open(ann, "ann", "101", "melt").write(0, wire.Stdout, 0, "hello\n")
	same(t, "logs", finish(t, s.command(ann, "logs", "101", "--server", public+"/", "--ca-file", ca), 0), "[0] hello\n")

	browser := newBrowser()
	browser.Transport = proxy.Client().Transport
	landed, _ := browse(t, browser, public+"/jobs/1")
	same(t, "before signing in", landed, public+"/signin?next=%2Fjobs%2F1")
	link := call[api.SignInLink](s, ann, "POST", "/api/v1/sign-in-links", nil).Path
	for _, path := range []string{link + "&next=/jobs/1", "/api/v1/docs", "/tokens"} {
		landed, page := browse(t, browser, public+path)
		if strings.Contains(landed, "signin") {
			t.Fatalf("%s led to %s", path, landed)
		}
		for _, link := range regexp.MustCompile(`(?:href|src|action)="(/[^"]*)"`).FindAllStringSubmatch(page, -1) {
			if !strings.HasPrefix(link[1], "/hpc/rankwatch/") {
				t.Errorf("%s links outside the prefix: %s", path, link[1])
			}
		}
	}
}

// startMunged runs a MUNGE daemon with a key of its own, and returns its socket.
func startMunged(t *testing.T, key string) string {
	dir, err := os.MkdirTemp("", "munge") // A test's own folder can be too deep for a socket.
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.WriteFile(filepath.Join(dir, "key"), []byte(strings.Repeat(key, 64)), 0o600))
	args := []string{"/usr/sbin/munged", "--foreground", "--force", "--socket", filepath.Join(dir, "socket")}
	for _, name := range []string{"key", "pid", "seed"} {
		args = append(args, "--"+name+"-file", filepath.Join(dir, name))
	}
	rig.Start(t, rig.CleanEnv(t), args...)
	rig.Eventually(t, "munged", func() (bool, any) {
		out, err := exec.CommandContext(t.Context(), "munge", "-n", "--socket", filepath.Join(dir, "socket")).CombinedOutput()
		return err == nil, string(out)
	})
	return filepath.Join(dir, "socket")
}

func TestMungeProvesAUserWhoHasNoToken(t *testing.T) {
	t.Parallel()
	me, err := user.Current()
	must(t, err)
	ours, theirs := startMunged(t, "a"), startMunged(t, "b")
	s := newSiteOn(t, pgtest.New(t), server.Config{Auth: auth.Config{Munge: true, MungeSocket: ours}})
	s.open(adminToken, "not-"+me.Username, "101", private)
	start := func(s *site, socket string, args ...string) *rig.Process {
		env := append(rig.CleanEnv(t), "RANKWATCH_SERVER="+s.url, "RANKWATCH_MUNGE_SOCKET="+socket)
		return rig.Start(t, env, append([]string{rig.Binary(t)}, args...)...)
	}
	same(t, "run's output", finish(t, start(s, ours, "run", "--name", "mine", "--", "true"), 0), "")
	listed := finish(t, start(s, ours, "status"), 0)
	contains(t, listed, "mine", me.Username)
	if strings.Contains(listed, private) {
		t.Errorf("MUNGE gave more than the role of user:\n%s", listed)
	}
	contains(t, finish(t, start(s, theirs, "status"), 1), "MUNGE key is not the server's")
	contains(t, finish(t, start(s, ours+"-absent", "status"), 1), "needs a token: set RANKWATCH_TOKEN")
	contains(t, finish(t, start(newSiteOn(t, s.db, server.Config{}), ours, "status"), 1), "does not accept MUNGE")

	// Whoever is given a credential cannot use it at another server.
	given := make(chan string, 1)
	thief := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		given <- r.Header.Get("Authorization")
		w.WriteHeader(http.StatusTeapot)
	}))
	defer thief.Close()
	finish(t, start(&site{url: thief.URL}, ours, "token", "list"), 1)
	replayed := s.send("", "POST", "/api/v1/tokens", map[string]string{"name": "stolen"}, "Authorization", <-given)
	same(t, "a replay", replayed.status, http.StatusUnauthorized)
	contains(t, replayed.body, thief.URL, "munge_urls")
}
