package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/internal/terminal"
)

// The statuses that a shell gives.
const (
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignalled = 128 // plus the signal's number
)

// child is the command under watch. It shares this process's streams, terminal
// and process group, so that shells and schedulers control it as they would
// without rankwatch.
type child struct {
	cmd       *exec.Cmd
	signalled atomic.Bool // someone asked for it to end
	done      chan struct{}
}

// start and wait must be called on the same goroutine.
func start(command, environ []string) (*child, error) {
	path, argv, err := resolve(command)
	if err != nil {
		return nil, err
	}
	c := &child{done: make(chan struct{}), cmd: &exec.Cmd{
		Path: path, Args: argv, Env: environ,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// SIGKILL cannot be passed on, but must not leave the job running.
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM},
	}}
	signals := make(chan os.Signal, 16)
	for _, s := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT,
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGXCPU,
	} {
		if !signal.Ignored(s) { // as under nohup; the command then ignores it too
			signal.Notify(signals, s)
		}
	}
	// A warning written to a closed pipe must not end this process.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	if err := c.cmd.Start(); err != nil {
		return nil, fmt.Errorf("run %s: %w", command[0], errors.Unwrap(err))
	}
	go c.passOn(signals)
	return c, nil
}

// resolve finds a program as a shell does.
func resolve(command []string) (path string, argv []string, err error) {
	path, err = exec.LookPath(command[0])
	if failure, ok := errors.AsType[*exec.Error](err); ok && !errors.Is(err, exec.ErrDot) {
		return "", nil, fmt.Errorf("run %s: %w", command[0], failure.Err)
	}
	if bareScript(path) {
		return "/bin/sh", append([]string{"sh", path}, command[1:]...), nil
	}
	return path, command, nil
}

func bareScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 128)
	n, _ := file.Read(head) // an empty file is a script too
	return !bytes.HasPrefix(head, []byte("#!")) && !bytes.Contains(head[:n], []byte{0})
}

func isProgram(word string) bool {
	_, err := exec.LookPath(word)
	return err == nil
}

// cannotRun says why, and returns a shell's status.
func cannotRun(stderr io.Writer, err error) int {
	fmt.Fprintln(stderr, "rankwatch:", terminal.Line(err.Error()))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusCannotRun
}

func (c *child) passOn(signals <-chan os.Signal) {
	for {
		select {
		case s := <-signals:
			if s == unix.SIGTERM || s == unix.SIGINT || s == unix.SIGHUP {
				c.signalled.Store(true)
			}
			// The terminal sends these to the command as well, and mpirun takes a
			// second one as an order to quit without cleaning up.
			if (s == unix.SIGINT || s == unix.SIGQUIT) && inForeground() {
				continue
			}
			_ = c.cmd.Process.Signal(s) // it may just have ended
		case <-c.done:
			return
		}
	}
}

func inForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	group, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

func (c *child) wait() Outcome {
	_ = c.cmd.Wait() // the status says it all
	runtime.UnlockOSThread()
	close(c.done)
	status, _ := c.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return Outcome{Status: statusSignalled + int(status.Signal()), Signal: status.Signal()}
	}
	return Outcome{Status: status.ExitStatus()}
}

// Mirror ends this process by the signal that killed the command, if one did,
// so that the parent sees what it would have seen. It leaves no core file.
func (o Outcome) Mirror() {
	if o.Signal == 0 {
		return
	}
	// If any step fails, the caller goes on to exit with Status.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	// The runtime's own handler would print its goroutines, and os/signal cannot remove it.
	var defaultAction [4]uint64
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(o.Signal), uintptr(unsafe.Pointer(&defaultAction)), 0, maskBytes, 0, 0)
	runtime.LockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), o.Signal)
}
