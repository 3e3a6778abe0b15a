// Package stacks measures taking stacks beside eu-stack and gdb on the same
// ranks, and merging the stacks of simulated ones:
//
//	go test -run '^$' -bench . ./bench/stacks
package stacks
