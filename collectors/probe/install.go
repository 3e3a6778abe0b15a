package probe

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// execName, as argv[0], makes the library run a program: see c/start.c.
const execName = "rankwatch-exec"

// FileName is the name under which Install writes the library. It holds the
// library's hash, so that running jobs keep theirs through an upgrade.
func FileName() string {
	sum := sha256.Sum256([]byte(library))
	return fmt.Sprintf("librankwatch-%x.so", sum[:6])
}

// Install writes the library for this architecture into dir, atomically, unless
// it is there already, and returns its absolute path for LD_PRELOAD.
func Install(dir string) (string, error) {
	if library == "" {
		return "", errors.New("install the probe: there is none for this architecture")
	}
	path, err := filepath.Abs(filepath.Join(dir, FileName()))
	if err != nil {
		return "", fmt.Errorf("install the probe in %s: %w", dir, err)
	}
	if strings.ContainsAny(path, " :") {
		return "", fmt.Errorf("install the probe in %s: LD_PRELOAD cannot name a path with a space or a colon", dir)
	}
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, []byte(library)) {
		return path, nil
	}
	if err := writeLibrary(path); err != nil {
		return "", fmt.Errorf("install the probe in %s: %w", dir, err)
	}
	return path, nil
}

func writeLibrary(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".probe-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(library)
	// The library is also the forwarder's executable.
	if err := errors.Join(err, file.Chmod(0o755), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Exec replaces this process with the program at path, after giving it a page
// and a forwarder, which works for a static binary too. The page's phase is
// wire.Unseen unless env also makes the program load the probe. libraryPath
// comes from Install. Exec returns only if it fails.
func Exec(libraryPath, path string, argv, env []string) error {
	args := append([]string{execName, libraryPath, path}, argv...)
	return fmt.Errorf("run %s: %w", libraryPath, syscall.Exec(libraryPath, args, env))
}
