package testenv

import (
	"os"
	"testing"

	"github.com/creack/pty"
)

// Terminal opens a pseudo-terminal: what is written to the keyboard, a program reads from the terminal.
// Both stay open until the test ends. The garbage collector would close an unused keyboard, which hangs the terminal up.
func Terminal(t testing.TB) (keyboard, terminal *os.File) {
	t.Helper()
	keyboard, terminal, err := pty.Open()
	Must(t, err)
	t.Cleanup(func() {
		_ = keyboard.Close()
		_ = terminal.Close()
	})
	return keyboard, terminal
}
