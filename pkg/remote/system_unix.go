//go:build unix

package remote

import (
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// canMultiplex says whether this system's ssh has ControlMaster.
const canMultiplex = true

// inUserShell returns a process that runs a command as ssh runs a ProxyCommand.
func inUserShell(ctx context.Context, command string) *exec.Cmd {
	return exec.CommandContext(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+command)
}

func dialAgent(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

// openToOthers reports whether ssh would ignore a private key because of its mode.
func openToOthers(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid() && info.Mode().Perm()&0o077 != 0
}
