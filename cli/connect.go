package cli

import (
	"context"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/client/endpoint"
)

// connect returns a client of the server that flags, variables or the config
// file name, or else of this user's local one.
func connect() (*client.Client, error) {
	e, err := endpoint.Resolve()
	if err != nil {
		return nil, err
	}
	return client.New(e), nil
}

// connectToJob also finds the job that a person has named, by our id or the scheduler's.
func connectToJob(ctx context.Context, job string) (c *client.Client, id int64, err error) {
	if c, err = connect(); err == nil {
		id, err = c.FindJobID(ctx, job)
	}
	return c, id, err
}
