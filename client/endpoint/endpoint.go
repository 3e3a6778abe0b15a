// Package endpoint finds the server that a client talks to, and the token that it
// uses, as the rankwatch command does: from variables, else the config file, else a
// server that this user runs on this machine.
package endpoint

import (
	"os"

	"github.com/rankwatch/rankwatch/internal/endpoint"
)

// The variables that Resolve reads. The token may also be in the file that
// RANKWATCH_TOKEN_FILE names.
const (
	ServerVariable      = endpoint.ServerVariable
	TokenVariable       = endpoint.TokenVariable
	ClusterVariable     = endpoint.ClusterVariable
	CAFileVariable      = endpoint.CAFileVariable
	FingerprintVariable = endpoint.FingerprintVariable
	OutputVariable      = endpoint.OutputVariable
)

// ErrNoServer says that nothing names a server.
var ErrNoServer = endpoint.ErrNoServer

// Endpoint is a server and how to reach it. To make one without Resolve, set URL
// and any of Token, Cluster, CAFile and Fingerprint, and call its Connect method,
// which returns it with HTTP and TLS filled in.
type Endpoint = endpoint.Endpoint

// Resolve finds the endpoint. It sends nothing.
func Resolve() (Endpoint, error) { return endpoint.Resolve(os.Getenv) }
