// Package wire is what a collector and the server say to each other: the
// types, their limits and their encoding. Older collectors must keep
// reporting, so numbers given to constants here never change.
package wire

// Routes of the collector protocol. Hello takes the user's token or a MUNGE
// credential; the others take the job token that Hello returned.
const (
	PathHello  = "/ingest/v1/hello"  // POST Hello, answered with Welcome
	PathBatch  = "/ingest/v1/batch"  // POST an encoded Batch, answered with Ack
	PathEnd    = "/ingest/v1/end"    // POST End, from `rankwatch run`
	PathOrders = "/ingest/v1/orders" // GET, held open until there is a request for stacks
	PathStacks = "/ingest/v1/stacks" // POST the stacks that were asked for
)

// MungeScheme is the Authorization scheme that carries a MUNGE credential.
const MungeScheme = "Munge"
