package identity

import "github.com/rankwatch/rankwatch/internal/wire"

// Fate is what becomes of a stream once it has left the launcher, as the probe sees it there.
type Fate string

// The fates that keep a stream on the node. With any other, or none, it is a log.
const (
	Piped  Fate = "piped"  // another program reads it
	Unseen Fate = "unseen" // the probe is not in the launcher, as in a login node's srun
)

// The variables that hold a Fate.
const (
	VarStdout = "RANKWATCH_STDOUT"
	VarStderr = "RANKWATCH_STDERR"
)

// Fate returns that of one of a rank's streams.
func (e Env) Fate(stream wire.Stream) Fate {
	if stream == wire.Stderr {
		return Fate(e[VarStderr])
	}
	return Fate(e[VarStdout])
}
