package cli

import (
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
