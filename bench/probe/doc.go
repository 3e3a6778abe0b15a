// Package probe measures what the probe costs a rank: time added to an MPI call,
// beside a wrapper that reads the clock twice; memory; start-up; and the
// forwarder's throughput.
//
//	go test -run '^$' -bench . -benchtime 1x ./bench/probe
package probe
