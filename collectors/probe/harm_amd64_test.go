package probe_test

import "testing"

func Test32BitProgramHearsNothingOfTheProbe(t *testing.T) {
	// Debian's headers for it conflict with the arm64 compiler, but for the kernel's, which are these.
	program := compile(t, []string{"gcc"}, "habits.c", "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")
	bothWays(t, "rank sh -c '"+program+" greets'", outcome{5, "hello\n", ""})
}
