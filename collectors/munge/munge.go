// Package munge proves a user to the server with MUNGE, so that a site has no
// secrets to hand out. It runs MUNGE's own munge and unmunge commands: they are
// its stable interface, and they name users through the site's directory, which
// a static binary cannot do.
package munge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/command"
)

// SocketVariable names the variable that gives munged's socket, where that is
// not in its usual place.
const SocketVariable = "RANKWATCH_MUNGE_SOCKET"

const (
	// Purpose is the payload, so that a credential made for another service is
	// of no use here.
	Purpose       = "rankwatch hello"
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

// Encode returns a credential for the calling user. It is good once, so make a
// new one for each try. An empty socket means munged's usual one.
func Encode(ctx context.Context, socket string) (string, error) {
	encode := func() (string, error) { return run(ctx, "munge", socket, Purpose) }
	if _, found := command.Find("munge"); !found {
		encode = func() (string, error) { return askDaemon(ctx, Socket(socket)) }
	}
	out, err := encode()
	if err != nil {
		return "", fmt.Errorf("make a MUNGE credential: %w", err)
	}
	return strings.TrimSpace(out), nil
}

// decoded matches unmunge's answer: "UID: name (1000)", a blank line, the payload.
var decoded = regexp.MustCompile(`(?s)\AUID: +([^\n]+) \((\d+)\)\n\n(.*)\z`)

// Decode returns the name of the user who made the credential, or the number
// if this host has no name for it.
func Decode(ctx context.Context, socket, credential string) (string, error) {
	if len(credential) > maxCredential || !strings.HasPrefix(credential, "MUNGE:") {
		return "", fmt.Errorf("%w: it is not in MUNGE's format", ErrRefused)
	}
	out, err := run(ctx, "unmunge", socket, credential, "--keys=UID")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() >= firstCredentialError {
		return "", fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if err != nil {
		return "", fmt.Errorf("check a MUNGE credential: %w", err)
	}
	match := decoded.FindStringSubmatch(out)
	if match == nil || match[3] != Purpose {
		return "", fmt.Errorf("%w: it was not made for rankwatch", ErrRefused)
	}
	if match[1] == "???" {
		return match[2], nil
	}
	return match[1], nil
}

// firstCredentialError is EMUNGE_BAD_CRED. unmunge exits with libmunge's error
// number, and those from here up are about the credential.
const firstCredentialError = 8

// reason explains the refusals that an admin can mend; unmunge prints nothing for some.
func reason(status int) string {
	switch status {
	case 14:
		return "the node's MUNGE key is not the server's"
	case 15, 16:
		return "it is out of date; check the node's clock"
	case 17:
		return "it has been used before"
	}
	return ""
}

func run(ctx context.Context, name, socket, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if socket != "" {
		args = append(args, "--socket="+socket)
	}
	var stderr bytes.Buffer
	path, _ := command.Find(name)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		why := reason(exit.ExitCode())
		if why == "" {
			why = strings.TrimSpace(stderr.String())
		}
		return "", fmt.Errorf("%s (%w)", why, err)
	}
	return string(out), err
}
