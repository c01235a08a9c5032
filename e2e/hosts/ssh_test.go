//go:build e2e

package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestSudoAndTheLock(t *testing.T) {
	u := user{lab.Hosts(t, 2)}
	rename := func(name string) testenv.Output { return u.Change("node set-hostname node1 " + name) }
	sudoers := func(text string) { u.On("node1", "echo '"+text+"' >/etc/sudoers.d/lab") }

	u.On("node1", "echo lab:sesame | chpasswd; chsh -s /usr/bin/fish lab")
	sudoers("lab ALL=(ALL) ALL")
	rename("a").Exits(1).Has("Host node1 failed NoSudo").Says("KUBECTL_MACHINES_SUDO_PASSWORD")
	u.Vars["KUBECTL_MACHINES_SUDO_PASSWORD"] = "wrong"
	rename("a").Exits(1).Has("Host node1 failed NoSudo")
	u.Vars["KUBECTL_MACHINES_SUDO_PASSWORD"] = "sesame"
	rename("a").Exits(0)
	journal := u.On("node1", "journalctl")
	testenv.Contains(t, journal, "COMMAND=")
	testenv.Lacks(t, journal, "sesame")
	sudoers("")
	rename("b").Exits(1).Has("Host node1 failed NoSudo")
	sudoers("Defaults requiretty\nlab ALL=(ALL) NOPASSWD:ALL")
	rename("b").Exits(1).Says("turn off requiretty")
	sudoers("lab ALL=(ALL) NOPASSWD:ALL")
	u.On("node1", "chage -d 0 lab")
	rename("b").Exits(1).Says("expired")
	u.On("node1", "chage -d 2020-01-01 lab")
	testenv.Equal(t, "the hostname", u.On("node1", "uname -n"), "a")

	u.Change("node set-hostname node1 b --ssh-jump node2").Exits(0)

	// A plan that another run has overtaken is refused.
	keyboard, terminal := testenv.Terminal(t)
	var asked testenv.Buffer
	slower := u.Program("kubectl", strings.Fields("machines node set-hostname node1 late")...)
	slower.Stdin, slower.Stderr = terminal, &asked
	testenv.Must(t, slower.Start())
	u.Until("it asks", func() bool { return strings.Contains(asked.String(), "[y/N]") })
	rename("early").Exits(0)
	_, _ = keyboard.WriteString("y\n")
	testenv.Contains(t, fmt.Sprint(slower.Wait(), &asked), "exit status 1", "another run has changed it")

	// A step outlives its run, and the next run waits for it.
	u.On("node1", `printf '#!/bin/sh\ntouch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; exec /usr/bin/hostnamectl "$@"\n' >/usr/local/bin/hostnamectl; chmod +x /usr/local/bin/hostnamectl`)
	u.Interrupt("node set-hostname node1 c", u.has("node1", "/tmp/begun"))
	second := u.Start(u.Program("kubectl", strings.Fields("machines node set-hostname node1 c")...))
	u.Until("the second run waits", func() bool { return u.TryOn("node1", "pgrep -f '^flock -s step'").Status == 0 })
	u.On("node1", "touch /tmp/go")
	second().Exits(0).Says("Waiting for node1", "Nothing to do.")
}
