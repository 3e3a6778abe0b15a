// Package faults breaks each part in turn under a real MPI job that prints
// numbered lines, and checks that the job is unharmed, that no line is lost or
// doubled, and that no incident opens. Its tests need root and the build tag
// "cluster".
package faults
