// Package munge proves a user to the server with MUNGE, so that a site has no
// secrets to hand out. It runs MUNGE's own munge and unmunge commands: they are
// its stable interface, and they name users through the site's directory, which
// a static binary cannot do.
package munge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/command"
)

// SocketVariable names the variable that gives munged's socket, where that is
// not in its usual place.
const SocketVariable = "RANKWATCH_MUNGE_SOCKET"

const (
	// Purpose starts the payload, so that a credential made for another service is
	// of no use here. The audience and the maker's host follow, each after a space.
	Purpose       = "rankwatch for"
	maxCredential = 1024
	patience      = 10 * time.Second
)

// ErrRefused is wrapped when the fault is the credential's, not this host's.
var ErrRefused = errors.New("MUNGE credential refused")

// CanDecode reports whether this host has the unmunge command.
func CanDecode() bool {
	_, found := command.Find("unmunge")
	return found
}

// Installed reports whether this host has the munge command, or munged's socket.
func Installed(socket string) bool {
	_, found := command.Find("munge")
	_, err := os.Stat(Socket(socket))
	return found || err == nil
}

// Encode returns a credential for the calling user that only the audience takes, so
// that whoever receives it cannot pass it on. It is good once, so make a new one for
// each try. An empty socket means munged's usual one.
func Encode(ctx context.Context, socket, audience string) (string, error) {
	host, _ := os.Hostname() // it matters only to a server on the loopback, which then refuses
	payload := Purpose + " " + audience + " " + host
	encode := func() (string, error) { return run(ctx, "munge", socket, payload) }
	if _, found := command.Find("munge"); !found {
		encode = func() (string, error) { return askDaemon(ctx, Socket(socket), payload) }
	}
	out, err := encode()
	if err != nil {
		return "", fmt.Errorf("make a MUNGE credential: %w", err)
	}
	return strings.TrimSpace(out), nil
}

// decoded matches unmunge's answer: "UID: name (1000)", a blank line, the payload.
var decoded = regexp.MustCompile(`\AUID: +(.+) \((\d+)\)\n\n` + Purpose + ` (\S+) (\S*)\z`)

// Claim is what a credential says.
type Claim struct {
	User     string // the number, if this host has no name for it
	UID      int
	Audience string // the server that it was made for
	Host     string // on which it was made
}

// Decode checks a credential. The caller must check its audience.
func Decode(ctx context.Context, socket, credential string) (Claim, error) {
	if len(credential) > maxCredential || !strings.HasPrefix(credential, "MUNGE:") {
		return Claim{}, fmt.Errorf("%w: it is not in MUNGE's format", ErrRefused)
	}
	out, err := run(ctx, "unmunge", socket, credential, "--keys=UID")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() >= firstCredentialError {
		return Claim{}, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if err != nil {
		return Claim{}, fmt.Errorf("check a MUNGE credential: %w", err)
	}
	match := decoded.FindStringSubmatch(out)
	if match == nil {
		return Claim{}, fmt.Errorf("%w: it names no server, so it was made for another service, or by a rankwatch that must be upgraded", ErrRefused)
	}
	claim := Claim{User: match[1], Audience: match[3], Host: match[4]}
	if claim.User == "???" {
		claim.User = match[2]
	}
	claim.UID, err = strconv.Atoi(match[2])
	return claim, err
}

// firstCredentialError is EMUNGE_BAD_CRED. unmunge exits with libmunge's error
// number, and those from here up are about the credential.
const firstCredentialError = 8

// reasons explain, by exit status, the refusals that an admin can mend; unmunge prints nothing for some.
var reasons = map[int]string{
	14: "the node's MUNGE key is not the server's",
	15: "it is out of date; check the node's clock",
	16: "it is out of date; check the node's clock",
	17: "it has been used before",
}

func run(ctx context.Context, name, socket, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if socket != "" {
		args = append(args, "--socket="+socket)
	}
	path, _ := command.Find(name)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s (%w)", cmp.Or(reasons[exit.ExitCode()], strings.TrimSpace(string(exit.Stderr))), err)
	}
	return string(out), err
}
