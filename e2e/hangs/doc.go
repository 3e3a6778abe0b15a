// Package hangs runs real MPI programs that hang, or only look hung, under the
// real binary, and checks each verdict against the case's expect.json.
package hangs
