//go:build linux

package remote_test

import (
	"encoding/pem"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

func withKey(kind string, options ...string) func(*setup) {
	return func(s *setup) { s.useKey(sshd.NewKey(s, kind, "", options...)) }
}

// identityCases are about the user's keys, certificates and agent.
func identityCases() []parityCase {
	return []parityCase{
		{name: "an RSA key", want: works, prepare: withKey("rsa", "-b", "2048")},
		{name: "an ECDSA key in PEM", want: works, prepare: withKey("ecdsa", "-m", "PEM")},
		{name: "an ECDSA key in PKCS8", want: works, prepare: withKey("ecdsa", "-m", "PKCS8")},
		{name: "no key", want: refused, says: "offered no key", prepare: func(s *setup) { s.identity = "none" }},
		{name: "useless files before the key", want: works, prepare: func(s *setup) {
			for _, file := range []string{s.path("missing"), s.write("junk", "junk"), s.newKey(), s.newKey() + ".pub"} {
				s.set("IdentityFile %s", file)
			}
		}},
		{name: "a key without its public file", want: works, prepare: func(s *setup) {
			testenv.Must(s, os.Remove(s.key+".pub"))
		}},
		{name: "a key that others can read", want: refused, says: "chmod 600", prepare: func(s *setup) {
			testenv.Must(s, os.Chmod(s.key, 0o644))
		}},
		{name: "a token and a space in IdentityFile", want: works, prepare: func(s *setup) {
			s.write("key of box", testenv.ReadFile(s, s.key))
			s.identity = `"` + s.path("key of %n") + `"`
		}},
		{name: "a variable in IdentityFile", want: works, setsEnv: true, prepare: func(s *setup) {
			s.Setenv("KEY_OF_BOX", s.key)
			s.identity = "${KEY_OF_BOX}"
		}},
		{name: "PubkeyAuthentication no", want: refused, prepare: configured("PubkeyAuthentication no")},
		{name: "PreferredAuthentications", want: refused, prepare: configured("PreferredAuthentications password")},
		{name: "PubkeyAcceptedAlgorithms", want: refused, prepare: configured("PubkeyAcceptedAlgorithms -ssh-ed25519")},
		{name: "a key below RequiredRSASize", want: refused, says: "RequiredRSASize", prepare: func(s *setup) {
			withKey("rsa", "-b", "1024")(s)
			s.set("RequiredRSASize 2048")
		}},
		{name: "a host that wants two keys", want: works, prepare: func(s *setup) {
			second := s.newKey()
			s.sshd.Set("AuthenticationMethods publickey,publickey")
			s.sshd.Authorize(sshd.PublicKey(s, s.key) + "\n" + sshd.PublicKey(s, second))
			s.set("IdentityFile %s", second)
		}},
		{name: "one of two keys", want: refused, prepare: func(s *setup) {
			s.sshd.Set("AuthenticationMethods publickey,publickey")
		}},
		{name: "a key that is restricted to another source", want: refused, prepare: func(s *setup) {
			s.sshd.Authorize(`from="127.0.0.2" ` + sshd.PublicKey(s, s.key))
		}},
		{name: "a hardware key that is not plugged in", want: refused, viaSSH: true, prepare: func(s *setup) {
			s.useKey(s.hardwareKey())
			s.set("SecurityKeyProvider %s", s.path("missing.so"))
		}},
		{name: "a hardware key that the host does not take", want: works, prepare: func(s *setup) {
			s.set("IdentityFile %s", s.hardwareKey())
		}},

		{name: "SSH_AUTH_SOCK", want: works, setsEnv: true, prepare: func(s *setup) { s.keyInDefaultAgent() }},
		{name: "IdentityAgent none", want: refused, setsEnv: true, prepare: func(s *setup) {
			s.keyInDefaultAgent()
			s.set("IdentityAgent none")
		}},
		{name: "IdentityAgent from a variable", want: works, setsEnv: true, prepare: func(s *setup) {
			s.Setenv("MY_AGENT", s.keyInDefaultAgent())
			s.Setenv("SSH_AUTH_SOCK", "")
			s.set("IdentityAgent $MY_AGENT")
		}},
		{name: "an agent that is gone", want: works, prepare: func(s *setup) { s.set("IdentityAgent %s", s.path("gone")) }},
		{name: "IdentitiesOnly", want: refused, prepare: func(s *setup) {
			s.agent().Add(s.key)
			s.identity = "none"
			s.set("IdentitiesOnly yes")
		}},
		{name: "a crowded agent", want: refused, prepare: func(s *setup) { s.crowdedAgent() }},
		{name: "a crowded agent and IdentitiesOnly", want: works, prepare: func(s *setup) {
			s.crowdedAgent()
			s.set("IdentitiesOnly yes")
		}},
		{name: "a public file that picks from the agent", want: works, prepare: func(s *setup) {
			s.crowdedAgent().Add(s.key)
			s.identity = s.write("picked.pub", sshd.PublicKey(s, s.key))
		}},
		{name: "an agent that declines", want: works, prepare: func(s *setup) {
			declined := s.newKey()
			s.agent("SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS=/bin/false").Add("-c", declined)
			s.sshd.Authorize(sshd.PublicKey(s, s.key) + "\n" + sshd.PublicKey(s, declined))
		}},
		{name: "an agent key that is bound to the host", want: works, viaSSH: true, prepare: func(s *setup) {
			s.agent().Add("-H", s.write("bound", "box "+sshd.PublicKey(s, s.server.HostKey)), "-h", "box", s.key)
			s.identity = "none"
		}},

		{name: "a certificate beside its key", want: works, prepare: func(s *setup) {
			testenv.Must(s, os.Rename(s.userCertificate(), s.key+"-cert.pub"))
		}},
		{name: "a certificate in the agent", want: works, prepare: func(s *setup) {
			testenv.Must(s, os.Rename(s.userCertificate(), s.key+"-cert.pub"))
			s.agent().Add(s.key)
			s.identity = "none"
		}},
		{name: "CertificateFile for an RSA key", want: works, prepare: func(s *setup) {
			withKey("rsa", "-b", "2048")(s)
			s.set("CertificateFile %s", s.userCertificate())
		}},
		{name: "an expired certificate", want: refused, prepare: func(s *setup) {
			s.set("CertificateFile %s", s.userCertificate("-V", "-2d:-1d"))
		}},
	}
}

// keyInDefaultAgent moves the user's key to the agent of SSH_AUTH_SOCK, and returns that socket.
func (s *setup) keyInDefaultAgent() string {
	agent := sshd.StartAgent(s)
	agent.Add(s.key)
	s.Setenv("SSH_AUTH_SOCK", agent.Socket)
	s.identity = "none"
	return agent.Socket
}

// crowdedAgent starts an agent with more useless keys than the host lets a client try.
func (s *setup) crowdedAgent() *sshd.Agent {
	s.sshd.Set("MaxAuthTries 2")
	agent := s.agent()
	agent.Add(s.newKey(), s.newKey(), s.newKey())
	return agent
}

// hardwareKey writes the files of a FIDO key, as OpenSSH's PROTOCOL.key and PROTOCOL.u2f lay them out.
func (s *setup) hardwareKey() string {
	public := ssh.Marshal(struct {
		Type        string
		Point       []byte
		Application string
	}{ssh.KeyAlgoSKED25519, make([]byte, 32), "ssh:"})
	private := slices.Concat(make([]byte, 8), public, ssh.Marshal(struct {
		Flags                     uint8
		Handle, Reserved, Comment string
	}{Flags: 1, Handle: "handle"}))
	for padding := byte(1); len(private)%8 != 0; padding++ {
		private = append(private, padding)
	}
	file := ssh.Marshal(struct {
		Cipher, KDF, KDFOptions string
		Keys                    uint32
		Public, Private         []byte
	}{"none", "none", "", 1, public, private})
	key, err := ssh.ParsePublicKey(public)
	testenv.Must(s, err)
	s.write("id_sk.pub", string(ssh.MarshalAuthorizedKey(key)))
	block := &pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), file...)}
	return s.write("id_sk", string(pem.EncodeToMemory(block)))
}

const secret = "sesame"

// answering adds the user's answer, and lines of ssh_config, to a set-up.
func answering(answer string, prepare func(*setup), config ...string) func(*setup) {
	return func(s *setup) {
		prepare(s)
		s.answer = answer
		s.config = append(s.config, config...)
	}
}

// questionCases are logins in which the user is asked something.
func questionCases() []parityCase {
	encrypted := func(s *setup) { s.useKey(sshd.NewKey(s, "ed25519", secret)) }
	password := func(s *setup) { s.gateway(passwordGateway()) }
	return []parityCase{
		{name: "yes to a new host", want: works, prepare: answering("yes", knownAs(""))},
		{name: "no to a new host", want: unknownKey, prepare: answering("no", knownAs(""))},
		{name: "yes to a changed key", want: changedKey, prepare: answering("yes", (*setup).changeHostKey)},
		{name: "a new host in BatchMode", want: unknownKey, prepare: answering("yes", knownAs(""), "BatchMode yes")},
		{name: "a passphrase", want: works, prepare: answering(secret, encrypted)},
		{name: "a passphrase and no terminal", want: refused, says: "no terminal", prepare: encrypted},
		{name: "a passphrase of a PEM key", want: works, prepare: answering(secret, func(s *setup) {
			s.useKey(sshd.NewKey(s, "ecdsa", secret, "-m", "PEM"))
			testenv.Must(s, os.Remove(s.key+".pub"))
		})},
		{name: "a passphrase from SSH_ASKPASS", want: works, viaSSH: true, setsEnv: true, prepare: func(s *setup) {
			encrypted(s)
			s.Setenv("SSH_ASKPASS_REQUIRE", "force")
			s.Setenv("SSH_ASKPASS", s.script("vault", "echo "+secret))
		}},
		{name: "a password", want: works, prepare: answering(secret, password)},
		{name: "a wrong password", want: refused, prepare: answering("wrong", password)},
		{name: "a password and no terminal", want: refused, prepare: password},
		{name: "a password in BatchMode", want: refused, prepare: answering(secret, password, "BatchMode yes")},
		{name: "PasswordAuthentication no", want: refused, prepare: answering(secret, password, "PasswordAuthentication no")},
		{name: "a key and then a code", want: works, prepare: answering(secret, func(s *setup) { s.secondFactor("Code: ") })},
		{name: "a key and a wrong code", want: refused, prepare: answering("wrong", func(s *setup) { s.secondFactor("Code: ") })},
	}
}

// passwordGateway refuses every key.
func passwordGateway() ssh.ServerConfig {
	return ssh.ServerConfig{
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return permitIf(false) },
		PasswordCallback: func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return permitIf(string(password) == secret)
		},
	}
}

// secondFactor starts a gateway that takes any key, and then asks a question.
func (s *setup) secondFactor(question string) {
	challenge := func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		answers, _ := ask("", "Look at your phone.", []string{question}, []bool{false})
		return permitIf(slices.Equal(answers, []string{secret}))
	}
	s.gateway(ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		return nil, &ssh.PartialSuccessError{Next: ssh.ServerAuthCallbacks{KeyboardInteractiveCallback: challenge}}
	}})
}
