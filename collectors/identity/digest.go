package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Digest is a short name for one attempt of a job, safe in a file name and the
// same on every node.
func Digest(job wire.Job) string {
	return digest(fmt.Sprintf("%q %q %q %d", job.Scheduler, job.SchedulerID, job.Key, job.Attempt))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
