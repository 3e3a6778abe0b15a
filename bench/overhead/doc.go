// Package overhead measures what watching adds to real jobs, in pairs of runs
// with and without `rankwatch run`. A server that shares the machine counts
// against the job too, so the applications also run with a stand-in for one
// elsewhere. Each iteration is one pair:
//
//	go test -run '^$' -bench StartUp -benchtime 20x ./bench/overhead
//	go test -run '^$' -bench 'LAMMPS|HPCC' -benchtime 6x ./bench/overhead
package overhead
