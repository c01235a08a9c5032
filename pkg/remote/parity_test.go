//go:build linux

package remote_test

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// The outcomes of a login. All but the first are reason codes.
const (
	works       = "works"
	unknownKey  = "HostKeyUnknown"
	changedKey  = "HostKeyChanged"
	badHostKey  = "HostKey"
	refused     = "LoginRefused"
	unreachable = "Unreachable"
	invalid     = "InvalidHost"
	// byRelease stands for whichever outcome the installed OpenSSH has.
	byRelease = ""
)

// parityCase is a set-up, and the outcome that OpenSSH and the plugin both have with it.
type parityCase struct {
	name, want string
	prepare    func(*setup)
	// viaSSH is set if the plugin is meant to leave the login to ssh.
	viaSSH bool
	// says is part of the plugin's error.
	says string
	// differs is the plugin's outcome, where docs/ssh.md says that it is another.
	differs string
	// joins is set if a connection is there already, so that there is no login.
	joins bool
	// setsEnv cases run alone, and in a slow case the clients wait side by side.
	setsEnv, slow bool
}

// TestParity gives `ssh HOST true` and the plugin the same ssh_config, keys and known_hosts.
// The plugin runs twice: as it chooses, and made to go through ssh. With -short, only the reported cases run.
func TestParity(t *testing.T) {
	cases := reportedCases()
	if !testing.Short() {
		cases = slices.Concat(cases, knownHostsCases(), hostCertificateCases(), identityCases(),
			questionCases(), routeCases(), algorithmCases(), sessionCases())
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			switch {
			case c.slow:
				slow(t)
			case !c.setsEnv:
				t.Parallel()
			}
			s := newSetup(t)
			c.prepare(s)
			if c.slow {
				c.compareSideBySide(s)
			} else {
				c.compare(s)
			}
		})
	}
}

func (c parityCase) compare(s *setup) {
	leftToSSH := c.want == byRelease
	c.want = c.checkOpenSSH(s, s.openSSH())
	recorded := withoutHashes(s.knownNow())
	check := func() {
		logins, connections := s.server.Logins(), s.server.Connections()
		outcome := c.checkPlugin(s, s.dialer())
		wantLogins := 0
		if outcome == works && !c.joins {
			wantLogins = 1
		}
		testenv.Equal(s, "logins", s.server.Logins()-logins, wantLogins)
		if strings.HasPrefix(outcome, "HostKey") && !leftToSSH && s.server.Connections()-connections > 1 {
			s.Error("the plugin has connected again after a refused host key")
		}
		if c.differs == "" {
			testenv.Equal(s, "known_hosts", withoutHashes(s.knownNow()), recorded)
		}
	}
	check()
	testenv.Equal(s, "the use of ssh, with the notes "+s.terminal.noted(), s.terminal.usedSSH(), c.viaSSH)

	// ssh would put its questions to the real terminal.
	if !c.viaSSH && s.answer == "" {
		s.Log("through ssh:")
		s.onlySSH()
		c.says = ""
		check()
	}
}

func (c parityCase) compareSideBySide(s *setup) {
	ssh, d := s.openSSH(), s.dialer()
	var both sync.WaitGroup
	defer both.Wait()
	both.Go(func() { c.checkOpenSSH(s, ssh) })
	c.checkPlugin(s, d)
}

// openSSH returns `ssh HOST true`. It has no terminal, and gets the user's answer from SSH_ASKPASS.
func (s *setup) openSSH(options ...string) *exec.Cmd {
	ssh := exec.CommandContext(s.Context(), "ssh", slices.Concat([]string{"-F", s.save()}, options, []string{"--", s.host, "true"})...)
	ssh.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.answer != "" {
		ssh.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS="+s.script("askpass", "echo "+s.answer))
	}
	return ssh
}

func (c parityCase) checkOpenSSH(s *setup, ssh *exec.Cmd) (outcome string) {
	said, err := ssh.CombinedOutput()
	got := works
	if err != nil {
		got = refusalOf(string(said))
	}
	if got != c.want && c.want != byRelease {
		s.Errorf("ssh: %s, want %s\n%s\nThe server:\n%s", got, c.want, said, s.server.Log())
	}
	return got
}

func refusalOf(said string) string {
	for _, refusal := range [][2]string{
		{"REVOKED|revoked by|Bad server host key", badHostKey},
		{"HAS CHANGED", changedKey},
		{"Host key verification failed", unknownKey},
		{"Permission denied|Too many authentication", refused},
		{"Bad configuration option|Cannot execute command-line|invalid characters", invalid},
		{"Connection (closed|refused|timed out|reset)|Unable to negotiate|Could not resolve", unreachable},
	} {
		if regexp.MustCompile(refusal[0]).MatchString(said) {
			return refusal[1]
		}
	}
	return "another failure"
}

// checkPlugin runs two scripts, which one login has to serve.
func (c parityCase) checkPlugin(s *setup, d *remote.Dialer) (outcome string) {
	defer d.Close()
	conn, err := d.Dial(s.Context(), s.target())
	outcome = works
	if err == nil {
		s.works(conn)
		s.works(conn)
	} else {
		outcome = plan.ReasonOf(err)
		testenv.Contains(s, err.Error(), c.says)
	}
	if want := cmp.Or(c.differs, c.want); outcome != want {
		s.Fatalf("the plugin: %s, want %s: %v\n%s", outcome, want, err, s.terminal.noted())
	}
	return outcome
}

// withoutHashes drops what differs each time that a name is hashed.
func withoutHashes(knownHosts string) string {
	return regexp.MustCompile(`\|1\|\S+`).ReplaceAllString(knownHosts, "HASH")
}
