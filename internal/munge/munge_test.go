package munge

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const audience = "https://head:8080"

// daemon starts a real munged with a new key, and returns its socket.
func daemon(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "munge") // a test's own folder can be too deep for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	key, socket := filepath.Join(dir, "key"), filepath.Join(dir, "socket")
	if err := os.WriteFile(key, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "/usr/sbin/munged", "--foreground", "--force", "--key-file", key, "--socket", socket,
		"--pid-file", filepath.Join(dir, "pid"), "--seed-file", filepath.Join(dir, "seed"))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // it is killed
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err = Encode(t.Context(), socket, audience); err == nil {
			return socket
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestCredentials(t *testing.T) {
	site, stranger := daemon(t), daemon(t)
	made := func(credential string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(credential)
	}
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	good := made(Encode(t.Context(), site, audience))
	host, _ := os.Hostname()
	if claim, err := Decode(t.Context(), site, good); err != nil || claim != (Claim{me.Username, os.Geteuid(), audience, host}) {
		t.Fatalf("got %+v, %v; want %s", claim, err, me.Username)
	}
	for cause, credential := range map[string]string{
		"used before":           good,
		"key is not":            made(Encode(t.Context(), stranger, audience)),
		"must be upgraded":      made(run(t.Context(), "munge", site, "rankwatch hello")),
		"another service":       made(run(t.Context(), "munge", site, "for another service")),
		"not in MUNGE's format": "--help",
		"decode":                "MUNGE:xx:",
	} {
		if _, err := Decode(t.Context(), site, credential); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v; want a refusal about %q", err, cause)
		}
	}
	if _, err := Decode(t.Context(), site+"-absent", good); err == nil || errors.Is(err, ErrRefused) {
		t.Errorf("with no munged: %v", err)
	}
}

func TestATaskWithNoPathOrNoCommandGetsACredential(t *testing.T) {
	socket := daemon(t)
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", "")
	for name, encode := range map[string]func() (string, error){
		"command": func() (string, error) { return Encode(t.Context(), socket, audience) },
		"socket":  func() (string, error) { return askDaemon(t.Context(), socket, Purpose+" "+audience+" host") },
	} {
		credential, err := encode()
		if err != nil {
			t.Fatalf("by the %s: %v", name, err)
		}
		if got, err := Decode(t.Context(), socket, credential); got.User != me.Username || got.Audience != audience {
			t.Errorf("by the %s it proves %+v: %v", name, got, err)
		}
	}
}
