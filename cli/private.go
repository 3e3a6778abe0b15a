package cli

import (
	"fmt"
	"os"
)

// keepStdoutPrivate comes before a secret is printed: a shell makes `> file` readable by all.
func keepStdoutPrivate() (changed bool, err error) {
	info, err := os.Stdout.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 == 0 {
		return false, err
	}
	if err := os.Stdout.Chmod(info.Mode().Perm() &^ 0o077); err != nil {
		return false, fmt.Errorf("others may read the file that a secret would go to, so make it under `umask 077`: %w", err)
	}
	return true, nil
}
