// Package homedir expands the ~ at the start of a path that no shell has seen.
package homedir

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
)

// Expand replaces a leading ~ or ~USER with that home directory.
// A path whose home is unknown stays as it is, so that opening it fails and names it.
func Expand(path string) string {
	first, rest, _ := strings.Cut(filepath.ToSlash(path), "/")
	name, found := strings.CutPrefix(first, "~")
	if !found {
		return path
	}
	home, err := homeOf(name)
	if err != nil {
		return path
	}
	return filepath.Join(home, rest)
}

func homeOf(name string) (string, error) {
	if name == "" {
		return os.UserHomeDir()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}
