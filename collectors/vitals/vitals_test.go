package vitals

import (
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// second is what happened between two samples.
type second struct {
	read, written, storage int64
	reads                  int64
	output                 int64
	files                  proc.Files
}

func TestWhatCountsAsFileIO(t *testing.T) {
	outside, inside := Hints{Captured: true, OutsideMPI: true}, Hints{Captured: true}
	at := func(position uint64) proc.Files { return proc.Files{Position: position} }
	has := func(name string) proc.Files { return proc.Files{Names: []string{name}} }
	for name, test := range map[string]struct {
		hints          Hints
		seconds        []second
		printed, filed bool // in the last of them
	}{
		"printing":                      {outside, []second{{written: 9, output: 9}, {written: 9, output: 9}}, true, false},
		"output on its way":             {outside, []second{{written: 900, output: 100}, {written: 100, output: 900}}, true, false},
		"output ahead of a write":       {outside, []second{{output: 500}, {written: 900, output: 400}, {}}, false, false},
		"a file, opened each time":      {outside, []second{{written: 9}, {written: 9}}, false, true},
		"a file beside printing":        {outside, []second{{written: 90, output: 9}, {written: 90, output: 9}}, true, true},
		"one cached file after another": {outside, []second{{read: 9, reads: 1, files: has("/a")}, {read: 9, reads: 1, files: has("/b")}}, false, true},
		"one file, read by offset":      {outside, []second{{read: 1 << 20, reads: 2, files: has("/a")}, {read: 1 << 20, reads: 2, files: has("/a")}}, false, true},
		"a flag, read again":            {outside, []second{{read: 9, reads: 1, files: has("/a")}, {read: 9, reads: 1}, {read: 9, reads: 1, files: has("/a")}}, false, false},
		"rereading /proc":               {outside, []second{{read: 1 << 20, reads: 999, files: has("/a")}, {read: 1 << 20, reads: 999, files: has("/a")}}, false, false},
		"reading a device":              {outside, []second{{read: 1 << 20, reads: 2, files: proc.Files{Endless: true, Names: []string{"/a"}}}, {read: 1 << 20, reads: 2, files: has("/a")}}, false, false},
		"printing to /dev/null":         {outside, []second{{written: 9}, {written: 9, files: proc.Files{Endless: true}}}, false, false},
		"a mapped file":                 {outside, []second{{storage: 4096}}, false, true},
		"MPI's sockets":                 {inside, []second{{read: 9, written: 9}, {read: 9, written: 9}}, false, false},
		"a file between polls":          {inside, []second{{read: 9, files: at(9)}, {read: 9, files: at(18)}}, false, true},
		"stdout reopened as a file": {outside, []second{
			{written: 9, files: proc.Files{Redirected: 9}}, {written: 9, storage: 4096, files: proc.Files{Redirected: 18}}}, true, false},
		"printing with no forwarder": {Hints{}, []second{{written: 9}}, true, false},
		"a file with no forwarder":   {Hints{}, []second{{written: 9, files: at(9)}, {written: 9, files: at(18)}}, false, true},
	} {
		var sorter traffic
		var printed, filed bool
		for _, s := range test.seconds {
			test.hints.Output += s.output
			used := usage{read: s.read, written: s.written, storage: s.storage, reads: s.reads}
			printed, filed = sorter.sort(used, test.hints, func() proc.Files { return s.files })
		}
		if printed != test.printed || filed != test.filed {
			t.Errorf("%s: printed is %v and filed is %v", name, printed, filed)
		}
	}
}

func track(t *testing.T, script string) (*exec.Cmd, *Tracker) {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	tracker := Track(cmd.Process.Pid, 0, 0)
	t.Cleanup(func() {
		tracker.Close()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	return cmd, tracker
}

func await(t *testing.T, tracker *Tracker, wanted func(wire.Rank) bool) {
	t.Helper()
	var beat wire.Rank
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(200 * time.Millisecond) {
		if beat = tracker.Sample(time.Since(start), Hints{}); wanted(beat) {
			return
		}
	}
	t.Fatalf("the last heartbeat was %+v", beat)
}

func TestAScriptThatWaitsForABusyProgramIsBusy(t *testing.T) {
	_, tracker := track(t, "(while :; do :; done); true")
	await(t, tracker, func(beat wire.Rank) bool {
		return beat.State == wire.ProcSleeping && beat.CPU > 0 && beat.SinceCPU == 0
	})
}

func TestASleeperIsIdleUntilItIsKilled(t *testing.T) {
	cmd, tracker := track(t, "exec sleep 100")
	await(t, tracker, func(beat wire.Rank) bool {
		return min(beat.SinceCPU, beat.SinceOutput, beat.SinceFileIO) > time.Second/2
	})
	_ = cmd.Process.Kill()
	await(t, tracker, func(beat wire.Rank) bool { return beat.State == wire.ProcKilled && beat.Exit == uint8(syscall.SIGKILL) })
}

func TestAStoppedProcessDoesNotWakeToDie(t *testing.T) {
	// Much memory and a second thread make its death slow.
	cmd, tracker := track(t, `exec python3 -c '
import os, signal, threading, time
memory = b"x" * (200 << 20)
threading.Thread(target=time.sleep, args=[100]).start()
os.kill(os.getpid(), signal.SIGSTOP)'`)
	await(t, tracker, func(beat wire.Rank) bool { return beat.State == wire.ProcStopped })
	_ = cmd.Process.Kill()
	for state := wire.ProcStopped; state != wire.ProcKilled; {
		if state = tracker.Sample(tracker.stateAt, Hints{}).State; state != wire.ProcStopped && state != wire.ProcKilled {
			t.Fatalf("on its way it was %v", state)
		}
	}
}

func TestAReusedPidIsNotFollowed(t *testing.T) {
	cmd, _ := track(t, "exec sleep 100")
	if beat := Track(cmd.Process.Pid, proc.Tick, 0).Sample(0, Hints{}); beat.State != wire.ProcVanished {
		t.Errorf("the state is %v", beat.State)
	}
}
