package endpoint

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/rankwatch/rankwatch/client/configfile"
)

// Local is the note by which a server lets its user's other commands find it.
type Local struct {
	URL       string `json:"url"`
	TokenFile string `json:"token_file,omitempty"`
	CAFile    string `json:"ca_file,omitempty"`
	PID       int    `json:"pid"`
}

// localPath has the host in it because nodes share a home folder.
func localPath() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	host, err := os.Hostname()
	return filepath.Join(cache, "rankwatch", "server-"+host+".json"), err
}

// Advertise makes this process the user's local server, until withdraw is called.
func Advertise(local Local) (withdraw func(), err error) {
	local.PID = os.Getpid()
	path, err := localPath()
	if err == nil {
		err = writeLocal(path, local)
	}
	if err != nil {
		return nil, fmt.Errorf("note the server's address: %w", err)
	}
	return func() {
		if current, ok := findLocal(); ok && current == local {
			_ = os.Remove(path) // A note that is left behind is ignored.
		}
	}, nil
}

func writeLocal(path string, local Local) error {
	text, err := json.Marshal(local)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// findLocal returns the note of a server that still runs. A dead server's port
// may be another user's by now, and they must not get the token.
func findLocal() (Local, bool) {
	path, err := localPath()
	if err != nil {
		return Local{}, false
	}
	var local Local
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &local) != nil {
		return Local{}, false
	}
	return local, local.PID > 0 && syscall.Kill(local.PID, 0) == nil
}

// token is empty if it cannot be read; the server then says that one is needed.
func (l Local) token() string {
	token, _ := configfile.ReadSecret(l.TokenFile)
	return token
}
