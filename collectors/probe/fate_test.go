package probe

import (
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestWhichDeathsAreDueToTheStepsSignal(t *testing.T) {
	const ms, signalled = time.Millisecond, time.Hour
	for _, c := range []struct {
		signal syscall.Signal
		after  time.Duration
		want   wire.EndedBy
	}{
		{syscall.SIGTERM, -5 * ms, wire.WithJob},
		{syscall.SIGTERM, -5 * time.Second, 0},
		{syscall.SIGSEGV, -5 * ms, 0},
		{syscall.SIGSEGV, 5 * ms, wire.WithJob},
		{syscall.SIGKILL, 5 * ms, 0},
		{syscall.SIGKILL, 30 * time.Second, wire.WithJob},
	} {
		raw := layout.Fate{Cause: layout.CauseDeath, At: uint64(signalled + c.after), SignalledAt: uint64(signalled)}
		if got := fateOf(&raw, layout.ExitSignal|uint32(c.signal)).EndedBy; got != c.want {
			t.Errorf("%s, %v after the step's signal: ended by %d, want %d", c.signal, c.after, got, c.want)
		}
	}
}
