package attach

import (
	"cmp"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
)

// leaveTimeout is how long a command gets to end by itself, and again after SIGTERM.
const leaveTimeout = 3 * time.Second

// connection is a command that runs agents.
type connection struct {
	scheduler.Command
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stderr head
	done   chan struct{} // closed once the command has ended
	err    error
}

// connect starts the command. It calls deliver for each message and then ended, on
// another goroutine.
func connect(command scheduler.Command, deliver func(message), ended func()) *connection {
	c := &connection{Command: command, cmd: exec.Command(command.Args[0], command.Args[1:]...), done: make(chan struct{})}
	// Ctrl-C must not reach qrsh: Grid Engine ends the whole job when one of its
	// tasks dies by a signal. Agents leave when their stdin closes.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	messages, stdout := io.Pipe()
	c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = c.Env, stdout, &c.stderr, time.Second
	if c.stdin, c.err = c.cmd.StdinPipe(); c.err == nil {
		c.err = c.cmd.Start()
	}
	go func() {
		if c.err == nil {
			c.err = c.cmd.Wait()
		}
		_ = stdout.Close()
	}()
	go func() {
		readMessages(messages, deliver)
		close(c.done)
		ended()
	}()
	return c
}

func (c *connection) over() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *connection) failure() string {
	reason := "no answer in time"
	if c.over() {
		reason = "ended without an answer"
		if c.err != nil {
			reason = c.err.Error()
		}
		reason = cmp.Or(strings.Join(strings.Fields(string(c.stderr)), " "), reason)
	}
	return c.Args[0] + ": " + strings.TrimPrefix(reason, c.Args[0]+": ")
}

func (c *connection) tell(line string) {
	if c.stdin != nil {
		_, _ = io.WriteString(c.stdin, line+"\n") // an agent that has gone shows as silent
	}
}

func (c *connection) close() {
	if c.cmd.Process == nil {
		return
	}
	_ = c.stdin.Close()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-c.done:
			return
		case <-time.After(leaveTimeout):
			_ = c.cmd.Process.Signal(signal)
		}
	}
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const kept = 300
	*h = append(*h, p[:min(len(p), kept-len(*h))]...)
	return len(p), nil
}
