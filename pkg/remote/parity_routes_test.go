//go:build linux

package remote_test

import (
	"os"
	"os/exec"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

func configured(lines ...string) func(*setup) {
	return func(s *setup) { s.config = append(s.config, lines...) }
}

// routeCases are about reading ssh_config, and the way to the host.
func routeCases() []parityCase {
	return []parityCase{
		{name: "Include and Match exec", want: works, prepare: func(s *setup) {
			s.write("inner.conf", "Match originalhost inner exec true\n hostname=127.0.0.1\r\n PORT "+s.server.Port())
			s.set("Include %s", s.path("*.conf"))
			s.host = "inner"
		}},
		{name: "a URI", want: works, prepare: func(s *setup) { s.host = "ssh://" + s.server.Address }},
		{name: "a misspelt keyword", want: invalid, says: "hostnam", prepare: configured("HostNam x")},
		{name: "IgnoreUnknown", want: works, prepare: configured("IgnoreUnknown UseKeychain", "UseKeychain yes")},
		{name: "a user with a space", want: works, prepare: func(s *setup) {
			s.gatewayFor("ann lee@corp")
			s.set(`User "ann lee@corp"`)
		}},
		{name: "an unknown user", want: refused, prepare: configured("User no-such-user")},
		{name: "a closed port", want: unreachable, says: "refused", prepare: configured("Port 1")},
		{name: "BindAddress", want: works, viaSSH: true, prepare: func(s *setup) {
			s.sshd.Authorize(`from="127.0.0.2" ` + sshd.PublicKey(s, s.key))
			s.set("BindAddress 127.0.0.2")
		}},
		{name: "tokens in a ProxyCommand", want: works, prepare: func(s *setup) {
			check := `[ "$*" = "box 127.0.0.1 1 %" ] && exec ` + s.sshd.Command()
			s.set("Port 1\nProxyCommand %s %%n %%h %%p %%%%", s.script("proxy", check))
			s.known = "[127.0.0.1]:1 " + sshd.PublicKey(s, s.server.HostKey)
		}},
		{name: "a ProxyCommand that greets", want: works, prepare: func(s *setup) {
			s.set("ProxyCommand %s", s.script("proxy", "echo welcome; exec "+s.sshd.Command()))
		}},
		{name: "a ProxyCommand that is missing", want: unreachable, says: "not found", prepare: func(s *setup) {
			s.set("ProxyCommand %s", s.path("missing"))
		}},
		{name: "a silent ProxyCommand and ConnectTimeout", want: unreachable, says: "within 1s", slow: true,
			prepare: configured("ProxyCommand sleep 60", "ConnectTimeout 1")},
		{name: "ssh -W as a ProxyCommand", want: works, prepare: func(s *setup) {
			s.set("Host box\nProxyCommand ssh -F %s -W %%h:%%p ssh://%s", s.path("config"), s.newHost().Address)
		}},
		{name: "two jump hosts", want: works, prepare: func(s *setup) {
			s.set("Host box\nProxyJump %s,ssh://%s", s.newHost().Address, s.newHost().Address)
		}},
		{name: "a jump host with its own jump host", want: works, prepare: func(s *setup) {
			s.set("Host box\nProxyJump gate")
			s.set("Host gate\nHostName 127.0.0.1\nPort %s\nProxyJump %s", s.newHost().Port(), s.newHost().Address)
		}},
		{name: "a jump host without sessions", want: works, prepare: func(s *setup) {
			s.set("Host box\nProxyJump %s", s.newHost("MaxSessions 0").Address)
		}},
		{name: "a jump host that only ssh can reach", want: works, viaSSH: true, prepare: func(s *setup) {
			s.set("Host box\nProxyJump %s", s.newHost("Ciphers aes128-ctr", "MACs umac-128-etm@openssh.com").Address)
		}},
		{name: "an unknown jump host", want: unknownKey, says: "jump host", prepare: func(s *setup) {
			s.set("Host box\nProxyJump %s", sshd.Start(s, s.key, quickExchange).Address)
		}},
		{name: "a jump host that does not forward", want: unreachable, differs: "NoForwarding", prepare: func(s *setup) {
			s.set("Host box\nProxyJump %s", s.newHost("AllowTcpForwarding no").Address)
		}},
		{name: "a closed port behind a jump host", want: unreachable, prepare: func(s *setup) {
			s.set("Host box\nPort 1\nProxyJump %s", s.newHost().Address)
		}},
		{name: "ProxyJump none", want: works, prepare: configured("Host box", "ProxyJump none", "Host *", "ProxyJump 127.0.0.1:1")},
		{name: "a running ControlMaster", want: works, joins: true, prepare: (*setup).leaveOnlyAMaster},
		{name: "ControlMaster with none running", want: works, prepare: func(s *setup) {
			s.set("ControlMaster auto\nControlPath %s", s.path("m"))
		}},
		{name: "a stale ControlPath", want: works, prepare: func(s *setup) { s.set("ControlPath %s", s.write("m", "")) }},
	}
}

// leaveOnlyAMaster starts the user's ControlMaster, and then takes away all other ways in.
func (s *setup) leaveOnlyAMaster() {
	s.set("ControlPath %s", s.path("m-%p"))
	master := exec.CommandContext(s.Context(), "ssh", "-F", s.save(), "-M", "-N", s.host)
	testenv.Must(s, master.Start())
	s.Cleanup(func() { _ = master.Wait() })
	testenv.Must(s, apiserver.Poll(s.Context(), func() (bool, error) {
		_, err := os.Stat(s.path("m-" + s.server.Port()))
		return err == nil && s.server.Logins() == 1, nil
	}))
	s.sshd.Authorize("")
}

// served returns a set-up with lines of sshd_config, and of ssh_config.
func served(settings string, config ...string) func(*setup) {
	return func(s *setup) {
		s.sshd.Set(strings.Split(settings, "; ")...)
		s.config = append(s.config, config...)
	}
}

func algorithmCases() []parityCase {
	const sntrup = "KexAlgorithms sntrup761x25519-sha512@openssh.com"
	sha1Only := func(s *setup) {
		s.knowOnly("rsa", "-b", "2048")
		s.sshd.Set("HostKeyAlgorithms ssh-rsa")
	}
	return []parityCase{
		{name: "a host with only sntrup761", want: works, viaSSH: true, prepare: served(sntrup)},
		{name: "a user with only sntrup761", want: works, viaSSH: true, prepare: served(sntrup, sntrup)},
		{name: "only sntrup761 and a changed key", want: changedKey, viaSSH: true, prepare: func(s *setup) {
			served(sntrup, sntrup)(s)
			s.changeHostKey()
		}},
		{name: "a host with only UMAC", want: works, viaSSH: true, prepare: served("Ciphers aes128-ctr; MACs umac-64-etm@openssh.com")},
		{name: "an old cipher", want: unreachable, viaSSH: true, says: "no matching cipher", prepare: served("Ciphers aes128-cbc")},
		{name: "an old cipher that the user allows", want: works,
			prepare: served("Ciphers aes128-cbc; MACs hmac-sha2-256", "Ciphers +aes128-cbc")},
		{name: "an old cipher with the usual MACs", want: works, prepare: served("Ciphers aes128-cbc", "Ciphers +aes128-cbc")},
		{name: "a cipher that the user forbids", want: unreachable, viaSSH: true,
			prepare: served("Ciphers aes128-ctr", "Ciphers -aes128-ctr")},
		{name: "a SHA-1 host key", want: unreachable, viaSSH: true, prepare: sha1Only},
		{name: "a SHA-1 host key that the user allows", want: works, prepare: func(s *setup) {
			sha1Only(s)
			s.set("HostKeyAlgorithms +ssh-rsa")
		}},
		{name: "Compression", want: works, prepare: configured("Compression yes")},
		{name: "frequent key exchanges", want: works, prepare: served("RekeyLimit 256")},
	}
}

// sessionCases have settings that are meant for a person's session.
func sessionCases() []parityCase {
	return []parityCase{
		{name: "RequestTTY force", want: works, prepare: configured("RequestTTY force")},
		{name: "StdinNull", want: works, prepare: configured("StdinNull yes")},
		{name: "RemoteCommand", want: invalid, differs: works, prepare: configured("RemoteCommand tmux")},
		{name: "LocalCommand", want: works, prepare: configured("PermitLocalCommand yes", "LocalCommand echo hi")},
		{name: "LogLevel QUIET", want: works, prepare: configured("LogLevel QUIET")},
		{name: "a forward whose port is taken", want: works, prepare: func(s *setup) {
			s.set("LocalForward %s %s", s.server.Address, s.server.Address)
		}},
		{name: "a banner", want: works, prepare: func(s *setup) { s.sshd.Set("Banner " + s.write("banner", "Keep out.\n")) }},
		{name: "a restricted key", want: works, prepare: func(s *setup) { s.sshd.Authorize("restrict " + sshd.PublicKey(s, s.key)) }},
		{name: "a host that needs SetEnv", want: works,
			prepare: served(`AcceptEnv TEAM; ForceCommand [ "$TEAM" = "a b" ] && eval "$SSH_ORIGINAL_COMMAND"`, `SetEnv TEAM="a b"`)},
		{name: "a host that needs SendEnv", want: works, setsEnv: true, prepare: func(s *setup) {
			s.Setenv("TEAM", "ops")
			served(`AcceptEnv TEAM; ForceCommand [ "$TEAM" = ops ] && eval "$SSH_ORIGINAL_COMMAND"`, "SendEnv TE*")(s)
		}},
	}
}
