package endpoint

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/rankwatch/rankwatch/internal/configfile"
)

// Local is the note by which a server lets its user's other commands find it.
type Local struct {
	URL       string `json:"url"`
	TokenFile string `json:"token_file,omitempty"`
	CAFile    string `json:"ca_file,omitempty"`
	// Fingerprint is that of a certificate that the server made. It is then known
	// by its OtherURLs too, as nothing else could answer there.
	Fingerprint string    `json:"fingerprint,omitempty"`
	OtherURLs   []string  `json:"other_urls,omitempty"`
	Since       time.Time `json:"since"`
}

// notesFolder holds a note for each server, named by its pid. It has the host in
// its name because nodes share a home folder.
func notesFolder() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	host, err := os.Hostname()
	return filepath.Join(cache, "rankwatch", "servers-"+host), err
}

// Advertise makes this process one of the user's local servers, until withdraw is called.
func Advertise(local Local) (withdraw func(), err error) {
	path, err := writeNote(os.Getpid(), local)
	if err != nil {
		return nil, fmt.Errorf("note the server's address: %w", err)
	}
	// A note that is left behind is ignored once its process has gone.
	return func() { _ = os.Remove(path) }, nil
}

func writeNote(pid int, local Local) (path string, err error) {
	local.Since = time.Now()
	text, _ := json.Marshal(local) // it has only text and the present time
	folder, err := notesFolder()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	path = filepath.Join(folder, strconv.Itoa(pid))
	return path, os.WriteFile(path, text, 0o600)
}

// findLocal returns the user's server at that URL, or with no URL their newest.
func findLocal(url string) (Local, bool) {
	notes := slices.DeleteFunc(liveNotes(), func(l Local) bool {
		return url != "" && l.URL != url && (l.Fingerprint == "" || !slices.Contains(l.OtherURLs, url))
	})
	if len(notes) == 0 {
		return Local{}, false
	}
	return slices.MaxFunc(notes, func(a, b Local) int { return a.Since.Compare(b.Since) }), true
}

// liveNotes leaves out dead servers: their ports may be another user's by now,
// who must not get the token.
func liveNotes() (notes []Local) {
	folder, err := notesFolder()
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(folder) // It is not there until a server has run.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid <= 0 || syscall.Kill(pid, 0) != nil {
			continue
		}
		var local Local
		if text, err := os.ReadFile(filepath.Join(folder, entry.Name())); err == nil && json.Unmarshal(text, &local) == nil {
			notes = append(notes, local)
		}
	}
	return notes
}

// token is empty if it cannot be read; the server then says that one is needed.
func (l Local) token() string {
	token, _ := configfile.ReadSecret(l.TokenFile)
	return token
}
