// Package cluster tests rankwatch under real Slurm and Grid Engine, on the test
// bed's three nodes. Those tests need root and the build tag cluster.
package cluster
