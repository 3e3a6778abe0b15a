package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// DefaultCluster names the cluster when neither the site nor a scheduler does.
const DefaultCluster = "default"

// WithOptions adds to a job what the site and the user have set for it.
func (e Env) WithOptions(job wire.Job) wire.Job {
	job.Cluster = cmp.Or(e[VarCluster], job.Cluster, DefaultCluster)
	if name := e[VarName]; name != "" {
		job.Name, job.Named = name, true
	}
	job.StallAfter, _ = e.threshold(VarStallAfter) // Ignored has the errors
	job.HungAfter, _ = e.threshold(VarHungAfter)
	return job
}

// Digest is a short name for one attempt of a job, safe in a file name and the
// same on every node.
func Digest(job wire.Job) string {
	return digest(fmt.Sprintf("%q %q %q %d", job.Scheduler, job.SchedulerID, job.Key, job.Attempt))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
