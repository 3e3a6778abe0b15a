// Package overhead measures what watching adds to real jobs, in pairs of runs
// with and without `rankwatch run`. The server shares the machine, so its work
// counts against the job too. Each iteration is one pair:
//
//	go test -run '^$' -bench StartUp -benchtime 20x ./bench/overhead
//	go test -run '^$' -bench 'LAMMPS|HPCC' -benchtime 6x ./bench/overhead
package overhead
