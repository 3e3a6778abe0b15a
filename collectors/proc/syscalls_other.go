//go:build !amd64

package proc

// olderSyscalls are those that newer architectures do without.
var olderSyscalls []syscallInfo
