package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// canMultiplex says whether this system's ssh has ControlMaster.
const canMultiplex = false

// inUserShell returns a process that runs a ProxyCommand: in SHELL, which Git Bash sets, or else in cmd.
func inUserShell(ctx context.Context, command string) *exec.Cmd {
	if shell, err := exec.LookPath(os.Getenv("SHELL")); err == nil {
		return exec.CommandContext(ctx, shell, "-c", "exec "+command)
	}
	process := exec.CommandContext(ctx, cmp.Or(os.Getenv("ComSpec"), "cmd.exe"))
	process.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /d /s /c "` + command + `"`}
	return process
}

// dialAgent opens the agent's named pipe, which is busy for a moment after each other client.
func dialAgent(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
	const errPipeBusy = syscall.Errno(231)
	for {
		pipe, err := os.OpenFile(cmp.Or(socket, `\\.\pipe\openssh-ssh-agent`), os.O_RDWR, 0)
		if !errors.Is(err, errPipeBusy) || !sleep(ctx, 20*time.Millisecond) {
			return pipe, err
		}
	}
}

// openToOthers is false, since a file's mode says nothing about its access list.
func openToOthers(string) bool { return false }
