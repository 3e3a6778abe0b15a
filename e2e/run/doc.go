// Package run tests `rankwatch run`, `rankwatch exec` and the collector on one
// machine, with real MPI jobs and a real server.
package run
