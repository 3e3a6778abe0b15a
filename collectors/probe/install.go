package probe

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// As argv[0], these make the library run a program, or check the limits: see c/start.c.
const (
	execName = "rankwatch-exec"
	roomName = "rankwatch-room"
)

// platformToken is what glibc's loader replaces with the name of a program's
// processor. A shell that expands it leaves the library's own path.
const platformToken = "${PLATFORM}"

// The folders that the token can name. musl takes it as it stands.
var (
	libraryPlatforms = []string{"x86_64", "haswell", "xeon_phi", platformToken}
	stubPlatforms    = []string{"i386", "i486", "i586", "i686"}
)

// FileName is the name under which Install writes the library. It holds the
// library's hash, so that running jobs keep theirs through an upgrade.
func FileName() string {
	sum := sha256.Sum256([]byte(library))
	return fmt.Sprintf("librankwatch-%x.so", sum[:6])
}

// Install writes the library for this architecture into dir, atomically, unless
// it is there already, and returns its absolute path.
func Install(dir string) (string, error) {
	if library == "" {
		return "", errors.New("install the probe: there is none for this architecture")
	}
	path, err := filepath.Abs(filepath.Join(dir, FileName()))
	switch {
	case err != nil:
	case strings.ContainsAny(path, " :"):
		err = errors.New("LD_PRELOAD cannot name a path with a space or a colon")
	case !holds(path, library) || stub != "" && Preload(path) == path:
		err = errors.Join(writeLibrary(path, library), writePlatforms(path))
	}
	if err != nil {
		return "", fmt.Errorf("install the probe in %s: %w", dir, err)
	}
	return path, nil
}

func inPlatform(path, platform string) string {
	return filepath.Join(filepath.Dir(path), platform, filepath.Base(path))
}

// Preload is the name for LD_PRELOAD of an installed library. Under it a 32-bit
// program finds an empty one, where the loader would complain of the wrong class.
func Preload(path string) string {
	if stub == "" || !holds(inPlatform(path, stubPlatforms[len(stubPlatforms)-1]), stub) {
		return path
	}
	return inPlatform(path, platformToken)
}

func holds(path, content string) bool {
	present, err := os.ReadFile(path)
	return err == nil && string(present) == content
}

// writePlatforms ends with the file that Preload looks for.
func writePlatforms(path string) error {
	if stub == "" {
		return nil
	}
	for _, platform := range libraryPlatforms {
		link := inPlatform(path, platform)
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join("..", filepath.Base(path)), link); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for _, platform := range stubPlatforms {
		if err := writeLibrary(inPlatform(path, platform), stub); err != nil {
			return err
		}
	}
	return nil
}

// LackOfRoom says which of this process's limits leaves no room for ours beside a
// job, or is empty. The probe decides that for each launch.
func LackOfRoom(ctx context.Context, path string) string {
	check := exec.CommandContext(ctx, path)
	check.Args = []string{roomName}
	reason, err := check.Output()
	if errors.Is(err, syscall.EAGAIN) {
		return "the limit on processes and threads (ulimit -u) has been reached"
	}
	return string(reason)
}

func writeLibrary(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".probe-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content)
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
