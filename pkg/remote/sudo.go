package remote

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// sudoPasswordVariable stands in for the question where there is no terminal.
const sudoPasswordVariable = "KUBECTL_MACHINES_SUDO_PASSWORD"

// shell is a way to a shell that reads its script from stdin.
type shell struct {
	// command is made of plain words, which every login shell reads alike.
	command string
	// password is a line that goes before the script.
	password string
}

const (
	plainShell = "sh -s"
	sudoShell  = "sudo -n " + plainShell
	// With -k sudo always reads the password, which would else become the script's first line.
	sudoWithPassword = "sudo -S -k --prompt= "
)

// runAsRoot runs a script as root. It tries the likeliest way with the script itself, which saves a round trip.
func (c *conn) runAsRoot(ctx context.Context, script Script, stdout io.Writer) (outcome, error) {
	sh := c.likeliestShell()
	out, err := c.runIn(ctx, sh, script, stdout)
	// sudo -n can stop working: on a terminal, sudo may only have remembered a password.
	if err == nil && !out.began && sh.command == sudoShell {
		sh, err = c.findRoot(ctx, out.said)
		if err != nil {
			return outcome{}, err
		}
		out, err = c.runIn(ctx, sh, script, stdout)
	}
	if err != nil {
		return outcome{}, err
	}
	if !out.began {
		return outcome{}, c.noShell(out.said)
	}
	c.shell.Store(&sh)
	return out, nil
}

func (c *conn) likeliestShell() shell {
	if found := c.shell.Load(); found != nil {
		return *found
	}
	if c.user == "root" {
		return shell{command: plainShell}
	}
	return shell{command: sudoShell}
}

// findRoot finds a way to root after sudo -n has given the refusal.
func (c *conn) findRoot(ctx context.Context, refusal string) (shell, error) {
	var uid limitedBuffer
	probe, err := c.runIn(ctx, shell{command: plainShell}, Script{Name: "try sudo", Text: `id -u; sudo -n true || :`}, &uid)
	switch {
	case err != nil:
		return shell{}, err
	case !probe.began:
		return shell{}, c.noShell(probe.said)
	case uid.text.String() == "0\n":
		return shell{command: plainShell}, nil
	case strings.Contains(probe.said, "must have a tty"):
		return shell{}, c.noSudo(refusal).Thenf("turn off requiretty for this user in sudoers")
	case strings.Contains(probe.said, "password is required"), strings.Contains(probe.said, "authentication is required"):
		return c.findSudoPassword(ctx, refusal)
	default:
		return shell{}, c.noSudo(refusal).Thenf("let this user run any command with sudo, or log in as root")
	}
}

// findSudoPassword tries the last password that worked, since hosts often share one, and then asks once.
func (c *conn) findSudoPassword(ctx context.Context, refusal string) (shell, error) {
	d := c.dialer
	d.sudo.Lock()
	defer d.sudo.Unlock()
	password := cmp.Or(d.sudoPassword, os.Getenv(sudoPasswordVariable))
	for asked := false; ; asked = true {
		if password != "" {
			var said tail
			line := password + "\n"
			_, status, err := c.execute(ctx, sudoWithPassword+"true", streams{text: line, stdout: io.Discard, stderr: &said})
			if err != nil {
				return shell{}, err
			}
			if status == 0 {
				d.sudoPassword = password
				return shell{command: sudoWithPassword + plainShell, password: line}, nil
			}
			refusal = said.String()
		}
		if asked || !d.Terminal.CanAsk() {
			return shell{}, c.noSudo(refusal).
				Thenf("give its password on a terminal or in %s, or allow sudo without one", sudoPasswordVariable)
		}
		var err error
		password, err = d.askSecret(ctx, "sudo password of "+c.user+"@"+cmp.Or(c.address, "localhost"))
		if err != nil {
			return shell{}, err
		}
	}
}

func (c *conn) noSudo(said string) *plan.Problem {
	return plan.Failf(reason.NoSudo, "the user %s cannot use sudo%s", c.user, plan.LastLines(said))
}

func (c *conn) noShell(said string) error {
	return plan.Failf(reason.NoShell, "the user %s gets no shell%s", c.user, plan.LastLines(said)).
		Thenf("log in by hand to see why, as for an expired password, or give another user")
}
