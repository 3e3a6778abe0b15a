// Package apps runs real applications under watch: LAMMPS, HPCC and a parallel
// HDF5 program. They must give the same results and raise no incident, and a
// rank that is stopped at a random moment must be named.
package apps
