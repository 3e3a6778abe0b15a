package auth

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rankwatch/rankwatch/internal/configfile"
)

// KeepSecret returns the token in a file, first making one that only this user
// can read if the file is not there.
func KeepSecret(path string) (string, error) {
	secret, err := configfile.ReadSecret(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := writeOnce(path, NewSecret()+"\n"); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("keep a new token in %s: %w", path, err)
	}
	return configfile.ReadSecret(path)
}

// writeOnce makes the file appear whole or not at all, and never replaces one.
func writeOnce(path, text string) error {
	// Others may pass through the folder, as Postgres must when we are root.
	if err := os.MkdirAll(filepath.Dir(path), 0o711); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".token")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}
