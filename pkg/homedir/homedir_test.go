package homedir_test

import (
	"os/user"
	"path/filepath"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
)

func TestExpand(t *testing.T) {
	account, err := user.Current()
	if err != nil {
		t.Skip(err)
	}
	t.Setenv("HOME", "/home/ann")
	for path, want := range map[string]string{
		"":                              "",
		"~":                             "/home/ann",
		"~/.ssh/key":                    "/home/ann/.ssh/key",
		"keys/~/key":                    "keys/~/key",
		"~no-such-user/key":             "~no-such-user/key",
		"~" + account.Username + "/key": filepath.Join(account.HomeDir, "key"),
	} {
		if got := homedir.Expand(path); got != want {
			t.Errorf("Expand(%q) = %q, want %q", path, got, want)
		}
	}
}
