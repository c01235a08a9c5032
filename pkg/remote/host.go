package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Host is a connection.
type Host struct {
	// Address is the name or address that ssh_config led to. It is empty for this computer.
	Address string

	dialer       *Dialer
	user         string
	client, jump *ssh.Client

	// mu guards shell, which is found by the first script.
	mu    sync.Mutex
	shell *shell
}

// Script is POSIX shell code. It travels on stdin, so it may hold secrets.
type Script struct {
	// Name says what it does, for its error.
	Name, Text string
	// Input is optional.
	Input io.Reader
	// Secrets are masked in its error.
	Secrets []string
	// OnReady is optional, and called once the output has begun with Ready.
	OnReady func()
}

// envelope is read to its end before anything runs, so half a script does nothing, and Input is
// not mistaken for code. The markers set the script's output apart from that of login files.
const envelope = `{
marker=%s
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:$PATH
umask 022
script() {
%s
}
echo $marker >&2; echo $marker
(set -eu; script)
status=$?
echo $marker
exit $status
}
`

// outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	status         int
	// began is set if the script itself was reached.
	began bool
}

// Run runs a script as root, and returns what it printed. If the connection is lost, it may still be running.
func (h *Host) Run(ctx context.Context, script Script) (string, error) {
	out, err := h.runAsRoot(ctx, script)
	if err != nil || out.status == 0 {
		return out.stdout, err
	}
	output := out.stderr
	for _, secret := range script.Secrets {
		output = strings.ReplaceAll(output, secret, "***")
	}
	return "", plan.Failf("CommandFailed", "%s: exit status %d%s", script.Name, out.status, plan.LastLines(output)).Thenf("mend the cause on the host, then %s", plan.RunAgain)
}

func (h *Host) run(ctx context.Context, sh shell, script Script) (outcome, error) {
	marker := rand.Text()
	var stdin io.Reader = strings.NewReader(sh.password + fmt.Sprintf(envelope, marker, script.Text))
	stdout, stderr := &capture{marker: marker + "\n", began: make(chan struct{}), onReady: script.OnReady}, &capture{marker: marker + "\n", began: make(chan struct{})}
	ended, end := context.WithCancel(ctx)
	defer end()
	if script.Input != nil {
		stdin = io.MultiReader(stdin, gate{ended, stdout.began}, script.Input)
	}
	status, err := h.execute(ctx, sh.command, stdin, stdout, stderr)
	if ctx.Err() != nil {
		return outcome{}, fmt.Errorf("%s: %w", script.Name, ctx.Err())
	}
	if err != nil {
		return outcome{}, plan.Failf("ConnectionLost", "%s: the connection was lost: %w", script.Name, err).Thenf(plan.RunAgain)
	}
	out := outcome{status: status}
	out.stdout, out.began = stdout.framed()
	out.stderr, _ = stderr.framed()
	return out, nil
}

// execute runs plain words, which every login shell reads alike.
func (h *Host) execute(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) (status int, err error) {
	if h.client == nil {
		err = executeHere(ctx, command, stdin, stdout, stderr)
	} else {
		done := make(chan error, 1)
		go func() { done <- h.executeThere(ctx, command, stdin, stdout, stderr) }()
		select {
		case err = <-done:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func (h *Host) executeThere(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	session, err := h.client.NewSession()
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	session.Stdout, session.Stderr = stdout, stderr
	pipe, err := session.StdinPipe()
	if err == nil {
		err = session.Start(command)
	}
	if err != nil {
		return err
	}
	go feed(pipe, stdin)
	return session.Wait()
}

func executeHere(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	process := exec.CommandContext(ctx, "sh", "-c", command)
	process.Stdout, process.Stderr, process.WaitDelay = stdout, stderr, time.Second
	pipe, err := process.StdinPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return err
	}
	go feed(pipe, stdin)
	return process.Wait()
}

// feed has no error to report: a command that stops reading tells by its status.
func feed(pipe io.WriteCloser, input io.Reader) {
	_, _ = io.Copy(pipe, input)
	_ = pipe.Close()
}

// gate is an empty reader that waits.
type gate struct {
	ctx  context.Context
	open chan struct{}
}

func (g gate) Read([]byte) (int, error) {
	select {
	case <-g.open:
		return 0, io.EOF
	case <-g.ctx.Done():
		return 0, g.ctx.Err()
	}
}

// capture keeps what a stream holds after the marker, up to a limit far above any script's output.
type capture struct {
	marker  string
	began   chan struct{}
	onReady func()
	data    []byte
	seen    bool
}

func (c *capture) Write(data []byte) (int, error) {
	const limit = 4 << 20
	if len(c.data) < limit {
		c.data = append(c.data, data...)
	}
	if !c.seen {
		if _, rest, found := bytes.Cut(c.data, []byte(c.marker)); found {
			c.data, c.seen = rest, true
			close(c.began)
		}
	}
	if c.seen && c.onReady != nil && bytes.HasPrefix(c.data, []byte(Ready)) {
		c.onReady()
		c.onReady = nil
	}
	return len(data), nil
}

func (c *capture) framed() (string, bool) {
	text, _, _ := strings.Cut(string(c.data), c.marker)
	return text, c.seen
}

// Tunnel connects to an address as the host would.
func (h *Host) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	return dialVia(ctx, h.client, address)
}

// DialPort connects to a port of the host on the way that SSH took, without a tunnel through the host itself.
func (h *Host) DialPort(ctx context.Context, port string) (net.Conn, error) {
	return dialVia(ctx, h.jump, net.JoinHostPort(cmp.Or(h.Address, "localhost"), port))
}

// Ready is what a script that keeps running prints to say that it has got far enough.
const Ready = "ready\n"
