package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// handedDir is how Postgres's programs name their data folder. They get it as an
// open descriptor, because under root they run as another user, who may not be
// able to enter the folders above it; the short name also suits a socket.
const handedDir = "/proc/self/fd/3"

// cluster is a Postgres data folder and the programs that can open it.
type cluster struct {
	bin   string
	dir   *os.File
	owner *syscall.Credential // nil unless we are root
}

// openCluster opens the data folder at path, making it first if there is none.
func openCluster(path string) (*cluster, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createCluster(path); err != nil {
			return nil, err
		}
	}
	text, err := os.ReadFile(filepath.Join(path, "PG_VERSION"))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Postgres data folder that this user can read: %w", path, err)
	}
	major, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return nil, fmt.Errorf("read the Postgres version of %s: %w", path, err)
	}
	return newCluster(path, major)
}

// createCluster works under another name until it is done, so that a start
// that is cut short leaves nothing that looks like data.
func createCluster(path string) error {
	draft := path + ".new"
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	c, err := newCluster(draft, 0)
	if err != nil {
		return err
	}
	defer c.dir.Close()
	// Trust is safe: the only way in is a socket inside this private folder.
	out, err := c.command("initdb", "--pgdata", handedDir, "--username", role, "--encoding", "UTF8", "--no-locale",
		"--auth-local", "trust", "--auth-host", "reject").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	return os.Rename(draft, path)
}

func newCluster(path string, major int) (*cluster, error) {
	bin, err := chooseBinaries(installations(), major)
	if err != nil {
		return nil, err
	}
	owner, err := unprivilegedOwner(path)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &cluster{bin: bin, dir: dir, owner: owner}, nil
}

// unprivilegedOwner says who runs Postgres when we are root, which it refuses
// to be: the folder's owner, after giving away a folder that root owns, such as
// a restored backup.
func unprivilegedOwner(path string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return nil, fmt.Errorf("stat %s: %w", path, err)
	}
	if stat.Uid != 0 {
		return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return nil, fmt.Errorf("find a user to run Postgres as, since it will not run as root: %w", err)
	}
	uid, _ := strconv.Atoi(account.Uid) // always numbers on Linux
	gid, _ := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, giveAway(path, uid, gid)
}

// giveAway changes the folder's own owner last, so that its new owner cannot
// reach in meanwhile, and so that a start that is cut short does it again.
func giveAway(dir string, uid, gid int) error {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return os.Lchown(filepath.Join(dir, name), uid, gid)
	})
	if err != nil {
		return err
	}
	return os.Chown(dir, uid, gid)
}

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.bin, program), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=UTC", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	cmd.ExtraFiles = []*os.File{c.dir}
	// Its own group keeps Ctrl-C from stopping it before the server has finished.
	// If the server is killed, SIGINT shuts it down cleanly.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.owner, Setpgid: true, Pdeathsig: syscall.SIGINT}
	return cmd
}
