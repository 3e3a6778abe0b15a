// Package collector measures what a node's collector costs, with 128 simulated ranks:
// real processes with the real probe, on a stand-in for an MPI.
//
//	go test -run '^$' -bench . -benchtime 1x ./bench/collector
package collector
