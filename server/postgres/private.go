package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/loop"
)

const (
	role = "rankwatch"
	// startTimeout covers recovery after a crash.
	startTimeout = 2 * time.Minute
	restartDelay = 500 * time.Millisecond
	// failedStarts is how many are allowed before the first that works.
	failedStarts = 40
	// maxSocketDir leaves room for the socket's name in a 108-byte address.
	maxSocketDir = 90
)

// Private is a Postgres that belongs to one server. It listens only on a socket
// in its data folder, and is started again if it dies.
type Private struct {
	cluster *cluster
	lock    *os.File
	log     *os.File
	stop    context.CancelFunc
	stopped chan struct{}
	exits   atomic.Int32
}

// StartPrivate runs Postgres on dir/postgres, which it creates if need be, and
// returns once it answers. Settings are "name=value".
func StartPrivate(ctx context.Context, dir string, settings ...string) (*Private, error) {
	p := &Private{stopped: make(chan struct{})}
	if err := p.prepare(dir); err != nil {
		p.closeFiles()
		return nil, fmt.Errorf("start a private Postgres in %s: %w", dir, err)
	}
	var running context.Context
	running, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go p.supervise(running, settings)
	if err := p.awaitReady(ctx); err != nil {
		p.Stop()
		return nil, fmt.Errorf("start a private Postgres: %w; its log is %s", err, p.log.Name())
	}
	return p, nil
}

func (p *Private) prepare(dir string) (err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err = os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if p.lock, err = os.OpenFile(filepath.Join(dir, "postgres.lock"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	if err = syscall.Flock(int(p.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("another rankwatch server is using that folder: stop it, or choose another with --data")
	}
	if p.log, err = os.OpenFile(filepath.Join(dir, "postgres.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return err
	}
	if p.cluster, err = openCluster(filepath.Join(dir, "postgres")); err != nil {
		return err
	}
	// A backup carries the socket's lock of the Postgres that it was taken from.
	// The folder has a lock of its own, which keeps a second Postgres out.
	return os.RemoveAll(filepath.Join(dir, "postgres", ".s.PGSQL.5432.lock"))
}

// URL is the address of the named database.
func (p *Private) URL(database string) string {
	host := p.cluster.dir.Name()
	if len(host) > maxSocketDir {
		host = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.cluster.dir.Fd())
	}
	query := url.Values{"host": {host}, "port": {"5432"}, "user": {role}, "sslmode": {"disable"}}
	return "postgres:///" + database + "?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}

// supervise keeps Postgres running until ctx ends. A start also fails, and is
// tried again, while the Postgres of a killed server is still shutting down.
func (p *Private) supervise(ctx context.Context, settings []string) {
	defer close(p.stopped)
	runtime.LockOSThread() // the parent-death signal is tied to the thread that started the child
	args := []string{"-D", handedDir, "-k", handedDir, "-c", "listen_addresses=", "-c", "log_checkpoints=off",
		// Not in /dev/shm, from which logind removes a user's files when their last session ends.
		"-c", "dynamic_shared_memory_type=mmap"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	for ctx.Err() == nil {
		cmd := p.cluster.command("postgres", args...)
		cmd.Stdout, cmd.Stderr = p.log, p.log
		err := cmd.Start()
		if err == nil {
			release := context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGINT) })
			err = cmd.Wait()
			release()
		}
		if err != nil {
			p.exits.Add(1)
			fmt.Fprintln(p.log, "rankwatch: Postgres ended:", err)
		}
		loop.Wait(ctx, nil, restartDelay)
	}
}

func (p *Private) awaitReady(ctx context.Context) error {
	conn, err := backoff.Retry(ctx, func() (*pgx.Conn, error) {
		conn, err := pgx.Connect(ctx, p.URL("postgres"))
		if err != nil && p.exits.Load() >= failedStarts {
			err = backoff.Permanent(errors.New("it ends as soon as it starts"))
		}
		return conn, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(25*time.Millisecond)), backoff.WithMaxElapsedTime(startTimeout))
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// Stop shuts Postgres down and waits for it.
func (p *Private) Stop() {
	p.stop()
	<-p.stopped
	p.closeFiles()
}

func (p *Private) closeFiles() {
	if p.cluster != nil {
		p.cluster.dir.Close()
	}
	p.log.Close() // a nil file only returns an error
	p.lock.Close()
}
