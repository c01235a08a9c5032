package remote

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// sudoPasswordVariable stands in for the question where there is no terminal.
const sudoPasswordVariable = "KUBECTL_MACHINES_SUDO_PASSWORD"

// shell is a way to a shell that reads its script from stdin.
type shell struct {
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

// runAsRoot tries the likeliest way with the first script itself, which saves a round trip.
func (h *Host) runAsRoot(ctx context.Context, script Script) (outcome, error) {
	h.mu.Lock()
	sh := cmp.Or(h.shell, &shell{command: sudoShell})
	found := h.shell != nil && sh.command != sudoShell // On a terminal, sudo may only have remembered a password.
	h.mu.Unlock()
	if h.user == "root" {
		sh, found = &shell{command: plainShell}, true
	}
	out, err := h.run(ctx, *sh, script)
	if err == nil && !out.began && !found {
		if sh, err = h.findRoot(ctx, out); err == nil {
			out, err = h.run(ctx, *sh, script)
		}
	}
	if err != nil {
		return out, err
	}
	if !out.began {
		return out, h.noShell(out)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.shell = sh
	return out, nil
}

func (h *Host) noShell(out outcome) error {
	return plan.Failf("NoShell", "the user %s gets no shell%s", h.user, plan.LastLines(out.stdout+out.stderr)).Thenf("log in by hand to see why, as for an expired password, or give another user")
}

func (h *Host) findRoot(ctx context.Context, refusal outcome) (*shell, error) {
	probe, err := h.run(ctx, shell{command: plainShell}, Script{Name: "try sudo", Text: `id -u; sudo -n true || :`})
	noSudo := plan.Failf("NoSudo", "the user %s cannot use sudo%s", h.user, plan.LastLines(refusal.stderr))
	switch {
	case err != nil:
		return nil, err
	case !probe.began:
		return nil, h.noShell(probe)
	case probe.stdout == "0\n":
		return &shell{command: plainShell}, nil
	case strings.Contains(probe.stderr, "must have a tty"):
		return nil, noSudo.Thenf("turn off requiretty for this user in sudoers")
	case !strings.Contains(probe.stderr, "password is required") && !strings.Contains(probe.stderr, "authentication is required"):
		return nil, noSudo.Thenf("let this user run any command with sudo, or log in as root")
	}

	// Hosts often share a password, so the last one is tried before the user is asked.
	d := h.dialer
	d.asking.Lock()
	defer d.asking.Unlock()
	password := cmp.Or(d.sudoPassword, os.Getenv(sudoPasswordVariable))
	for asked := false; ; asked = true {
		if password != "" {
			var said strings.Builder
			status, err := h.execute(ctx, sudoWithPassword+"true", strings.NewReader(password+"\n"), &strings.Builder{}, &said)
			if err != nil {
				return nil, err
			}
			if status == 0 {
				d.sudoPassword = password
				return &shell{command: sudoWithPassword + plainShell, password: password + "\n"}, nil
			}
			noSudo = plan.Failf("NoSudo", "the user %s cannot use sudo%s", h.user, plan.LastLines(said.String()))
		}
		if asked || !d.Terminal.CanAsk() {
			return nil, noSudo.Thenf("give its password on a terminal or in %s, or allow sudo without one", sudoPasswordVariable)
		}
		if password, err = d.Terminal.AskSecret(ctx, "sudo password of "+h.user+"@"+cmp.Or(h.Address, "localhost")); err != nil {
			return nil, err
		}
	}
}
