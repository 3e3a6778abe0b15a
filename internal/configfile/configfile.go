// Package configfile reads rankwatch's config file: YAML with a section for
// clients and one for the server. A key that is not known, or a value that does
// not fit, is refused with its line.
//
// Sections are decoded into structs by their yaml tags. A string field tagged
// secret:"true" can also be given as KEY_file, the path of a file that holds it.
// A relative path, in a KEY_file or a field tagged path:"true", counts from the
// config file. A value with a method Validate() error is checked once it is filled
// in; if the error's first word is a key, that key's line is the one reported.
package configfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Variable names the config file to use in place of the usual ones.
const Variable = "RANKWATCH_CONFIG"

const sitePath = "/etc/rankwatch/config.yaml"

// SiteFile is the config file of a site that has named this one, or none.
func SiteFile(named string) string { return cmp.Or(named, sitePath) }

// Section is a key at the top of the file.
type Section string

// The sections. A program reads only its own, so that a client is not held up
// by secrets that it cannot read or by settings of a newer server.
const (
	Client Section = "client"
	Server Section = "server"
)

// Load fills a struct from the named file. With no name, it reads the site's
// file and then the user's, if they are there.
func Load(named string, section Section, into any) error {
	if named != "" {
		return Read(named, section, into)
	}
	paths := []string{sitePath}
	if dir, err := os.UserConfigDir(); err == nil {
		paths = append(paths, filepath.Join(dir, "rankwatch", "config.yaml"))
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		// A site's file that only the server may read is not meant for clients.
		if section == Client && path == sitePath && unreadable(path) {
			continue
		}
		if err := Read(path, section, into); err != nil {
			return err
		}
	}
	return nil
}

func unreadable(path string) bool {
	_, err := os.ReadFile(path)
	return errors.Is(err, fs.ErrPermission)
}

// Read fills a struct from one section of a file. Fields that the file does not
// mention keep their values.
func Read(path string, section Section, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the config file: %w", err)
	}
	root, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s: %s", path, explainSyntax(err))
	}
	if root == nil {
		return nil
	}
	return decoder{path: path}.section(root, section, into)
}

// parse returns the file's one document, or nil if it is empty.
func parse(text []byte) (*yaml.Node, error) {
	stream := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := stream.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; remove the ---", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// explainSyntax adds to yaml's error the line, which it leaves out if it is the
// first, and the likely cause of the commonest one.
func explainSyntax(err error) string {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if !strings.Contains(text, "cannot start any token") {
		return text
	}
	if !strings.HasPrefix(text, "line ") {
		text = "line 1: " + text
	}
	return text + "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
}

// ReadSecret returns the one value in a file, less the line break and byte order
// mark that an editor may have added.
func ReadSecret(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read a secret: %w", err)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if secret == "" || strings.ContainsAny(secret, "\r\n\x00") {
		return "", fmt.Errorf("read a secret: %s must hold one line of UTF-8 text", path)
	}
	return secret, nil
}

// SecretVariable returns the variable's value, or else what is in the file that
// NAME_FILE names, or else "".
func SecretVariable(getenv func(string) string, name string) (string, error) {
	if value := strings.TrimSpace(getenv(name)); value != "" {
		return value, nil
	}
	path := getenv(name + "_FILE")
	if path == "" {
		return "", nil
	}
	secret, err := ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	return secret, nil
}
