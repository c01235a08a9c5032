//go:build linux

package remote_test

import (
	"errors"
	"os"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// reportedCases are the defaults, and set-ups that users have reported against other SSH clients.
func reportedCases() []parityCase {
	return []parityCase{
		{name: "the defaults", want: works, prepare: func(s *setup) { s.useServer(sshd.Start(s, s.key)) }},
		{name: "an authority for all hosts, and a new plain key", want: works, prepare: func(s *setup) {
			s.known = "@cert-authority * " + sshd.PublicKey(s, s.newKey()) + "\n"
			s.set("StrictHostKeyChecking accept-new")
		}},
		{name: "odd lines about other hosts", want: works, prepare: func(s *setup) {
			other := sshd.PublicKey(s, s.newKey())
			s.known = "[2001:db8::5] " + other + "\n[a,b]:2200 " + other + "\n" + s.known
		}},
		{name: "CertificateFile, with its key in the agent", want: works, prepare: func(s *setup) {
			s.set("CertificateFile %s", s.userCertificate())
			s.agent().Add(s.key)
			s.identity = "none"
		}},
		{name: "a certificate as a second IdentityFile", want: works, prepare: func(s *setup) {
			s.set("IdentityFile %s", s.key)
			s.identity = s.userCertificate()
		}},
		{name: "a ProxyCommand that fails", want: unreachable, says: "your token has expired", prepare: func(s *setup) {
			s.set("ProxyCommand %s", s.script("proxy", "echo your token has expired >&2; exit 1"))
		}},
		{name: "a ProxyCommand that waits for a person", want: works, slow: true, prepare: func(s *setup) {
			s.set("ProxyCommand %s", s.script("proxy", "sleep 17; exec "+s.sshd.Command()))
		}},
		{name: "an agent that waits beyond ConnectTimeout", want: works, slow: true, prepare: func(s *setup) {
			s.agent("SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS="+s.script("confirm", "sleep 6")).Add("-c", s.key)
			s.identity = "none"
			s.set("ConnectTimeout 5")
		}},
		{name: "ProxyUseFdpass", want: works, viaSSH: true, prepare: func(s *setup) {
			program, err := os.Executable()
			testenv.Must(s, err)
			s.set("ProxyUseFdpass yes\nProxyCommand %s %s %%h:%%p", program, passSocket)
		}},
		{name: "bash syntax in a ProxyCommand", want: works, setsEnv: true, prepare: func(s *setup) {
			s.Setenv("SHELL", "/bin/bash")
			s.set("ProxyCommand sh <(echo exec %s)", s.sshd.Command())
		}},
		{name: "a login with a domain", want: works, prepare: func(s *setup) {
			s.gatewayFor(`CORP\ann`)
			s.host = `CORP\ann@box`
		}},
		{name: "a login with a colon", want: works, prepare: func(s *setup) {
			s.gatewayFor("ann:box")
			s.host = "ann:box@box"
		}},
		{name: "an alias with a slash", want: works, prepare: func(s *setup) {
			s.set("Host prod/box\nHostName 127.0.0.1\nPort %s", s.server.Port())
			s.host = "prod/box"
		}},
		{name: "a key that the host refuses", want: refused, says: "offered", prepare: func(s *setup) {
			s.identity = s.newKey()
		}},
		{name: "a changed host key", want: changedKey, prepare: (*setup).changeHostKey},
	}
}

func (s *setup) changeHostKey() {
	s.known = s.server.Name() + " " + sshd.PublicKey(s, s.newKey()) + "\n"
}

// agent starts the user's agent.
func (s *setup) agent(variables ...string) *sshd.Agent {
	agent := sshd.StartAgent(s, variables...)
	s.set("IdentityAgent %s", agent.Socket)
	return agent
}

// userCertificate makes the host take certificates only, and returns one for the user's key.
func (s *setup) userCertificate(options ...string) string {
	authority := s.newKey()
	s.sshd.Authorize(`cert-authority,principals="ops" ` + sshd.PublicKey(s, authority))
	return sshd.Certify(s, authority, s.key, append([]string{"-n", "ops"}, options...)...)
}

func (s *setup) gateway(config ssh.ServerConfig) {
	s.server = sshd.StartGateway(s, config)
	s.known = s.server.Known()
}

// gatewayFor starts a gateway that takes one login name, with any key.
func (s *setup) gatewayFor(login string) {
	s.gateway(ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, _ ssh.PublicKey) (*ssh.Permissions, error) {
		return permitIf(conn.User() == login)
	}})
}

func permitIf(right bool) (*ssh.Permissions, error) {
	if !right {
		return nil, errors.New("wrong")
	}
	return &ssh.Permissions{}, nil
}
