// Package stacks tests stacks and attach from end to end, on real MPI jobs.
package stacks
