// Package slow runs real MPI programs that lose time in one way each, beside their healthy
// twins, and holds each finding's share against what the program measures itself.
package slow
