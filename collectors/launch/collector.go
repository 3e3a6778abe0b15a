package launch

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// collectorLate is when `run` suspects that the collector has been killed.
	collectorLate = 500 * time.Millisecond
	// stepTimeout bounds the step that collects what a failed one left.
	stepTimeout = 10 * time.Second
)

// CollectAfterFailure is run by a launcher of a scheduler's job as it fails. The collectors
// may have been killed with their step, and what they had yet to send is still on the nodes.
func CollectAfterFailure(ctx context.Context, env identity.Env) {
	w := &watch{env: env}
	w.job, _ = all.Job(env)
	node.AwaitReports(env[probe.EnvDir], exitTimeout)
	w.collectOnEachNode(ctx)
	w.awaitCollector()
}

func (w *watch) collectOnEachNode(ctx context.Context) {
	s, ok := all.Of(w.env)
	if !ok {
		return
	}
	args := s.OnEachNode(w.env)
	if args == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	step := exec.CommandContext(ctx, args[0], append(args[1:], w.env[probe.EnvBin], "collect", "--leftovers")...)
	// Or the commands that its collectors run would pass for the ranks of a launch.
	step.Env = append(w.env.Entries(), identity.VarDisable+"=1")
	step.Cancel, step.WaitDelay = func() error { return step.Process.Signal(syscall.SIGTERM) }, time.Second
	_ = step.Run() // the next job's collectors sweep up
}

// awaitCollector gives this node's collector time to send the last output and
// clean up, before a scheduler kills it with the rest of the job.
func (w *watch) awaitCollector() {
	var restart sync.Once
	for start := time.Now(); time.Since(start) < exitTimeout && !w.collected(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > collectorLate {
			restart.Do(w.startCollector)
		}
	}
}

// collected reports whether the folder has gone, or serves only ranks that live on.
func (w *watch) collected() bool {
	if _, err := os.Stat(w.env[probe.EnvDir]); err != nil {
		return true
	}
	if w.job.Scheduler == wire.NoScheduler {
		return false
	}
	// Another launch of the same job may be running.
	live, finished := node.CountPages(w.env[probe.EnvDir])
	return live > 0 && finished == 0
}

// startCollector starts one, which leaves at once if there is one already.
func (w *watch) startCollector() {
	keepDescriptors()
	collector := exec.Command(w.env[probe.EnvBin], "collect")
	collector.Env, collector.Dir = w.env.Entries(), "/"
	collector.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if collector.Start() == nil {
		_ = collector.Process.Release() // it may outlive this process
	}
}

// keepDescriptors stops inherited descriptors from passing to new processes:
// whoever reads the other end would wait for those too.
func keepDescriptors() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
