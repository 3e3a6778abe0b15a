// Package collector measures what a node's collector costs, with 128 real MPI ranks:
//
//	go test -run '^$' -bench . -benchtime 1x ./bench/collector
package collector
