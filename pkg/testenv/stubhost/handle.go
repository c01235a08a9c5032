package stubhost

import (
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Handle returns the host for code that runs its own scripts.
func (h Host) Handle() host.Handle {
	h.Link("df", "flock", "sleep", "timeout")
	return host.NewConnections(conn{h}).Handle(remote.Target{}, host.Facts{})
}

// conn runs scripts in the host's directory. It leads nowhere else.
type conn struct{ host Host }

func (c conn) Dial(context.Context, remote.Target) (remote.Conn, error) { return c, nil }
func (conn) Tunnel(context.Context, string) (net.Conn, error)           { return nil, errors.ErrUnsupported }
func (conn) DialPort(context.Context, string) (net.Conn, error)         { return nil, errors.ErrUnsupported }
func (conn) Address() string                                            { return "" }

func (c conn) Run(ctx context.Context, s remote.Script) (string, error) {
	var output strings.Builder
	err := c.Stream(ctx, s, &output)
	return output.String(), err
}

// Stream ends with the test, since the script of a lock outlives its own context.
func (c conn) Stream(_ context.Context, s remote.Script, stdout io.Writer) error {
	var stderr testenv.Buffer
	shell := exec.CommandContext(c.host.Context(), "sh", "-euc", c.host.inRoot("script() {\n"+s.Text+"\n}\nscript"))
	shell.Env = []string{"PATH=" + c.host.Root + "/bin"}
	shell.Stdin, shell.Stdout, shell.Stderr = s.Input, stdout, &stderr
	if s.OnReady != nil {
		shell.Stdout = io.MultiWriter(stdout, onReady(sync.OnceFunc(s.OnReady)))
	}
	if err := shell.Run(); err != nil {
		return plan.Failf(reason.CommandFailed, "%s: %w: %s", s.Name, err, stderr.String())
	}
	return nil
}

type onReady func()

func (ready onReady) Write(data []byte) (int, error) {
	if string(data) == remote.Ready {
		ready()
	}
	return len(data), nil
}
