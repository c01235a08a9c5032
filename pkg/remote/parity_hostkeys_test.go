//go:build linux

package remote_test

import (
	"strings"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// knownAs returns a set-up whose known_hosts is the template. In it NAME is the host's name, PORT its port,
// KEY its key, and OTHER another key.
func knownAs(template string, config ...string) func(*setup) {
	return func(s *setup) {
		s.known = strings.NewReplacer(
			"NAME", s.server.Name(),
			"HASHED", knownhosts.HashHostname(s.server.Name()),
			"PORT", s.server.Port(),
			"KEY", sshd.PublicKey(s, s.server.HostKey),
			"OTHER", sshd.PublicKey(s, s.key),
		).Replace(template)
		s.config = append(s.config, config...)
	}
}

// knownHostsCases follow "SSH_KNOWN_HOSTS FILE FORMAT" in sshd(8), and ssh_config(5).
func knownHostsCases() []parityCase {
	const acceptNew = "StrictHostKeyChecking accept-new"
	return []parityCase{
		{name: "an unknown host", want: unknownKey, prepare: knownAs("")},
		{name: "an unknown host, strictly", want: unknownKey, prepare: knownAs("", "StrictHostKeyChecking yes")},
		{name: "accept-new", want: works, prepare: knownAs("", acceptNew)},
		{name: "accept-new with HashKnownHosts", want: works, prepare: knownAs("", acceptNew, "HashKnownHosts yes")},
		{name: "accept-new and a changed key", want: changedKey, prepare: knownAs("NAME OTHER\n", acceptNew)},
		{name: "no checking", want: works, prepare: knownAs("", "StrictHostKeyChecking no")},
		{name: "no checking and no file", want: works,
			prepare: knownAs("NAME OTHER\n", "StrictHostKeyChecking no", "UserKnownHostsFile /dev/null")},
		{name: "no checking and a changed key", want: works, differs: changedKey,
			prepare: knownAs("NAME OTHER\n", "StrictHostKeyChecking no")},
		{name: "a hashed name", want: works, prepare: knownAs("HASHED KEY\n")},
		{name: "a hashed name and a changed key", want: changedKey, prepare: knownAs("HASHED OTHER\n")},
		{name: "a list of names", want: works, prepare: knownAs("other,NAME,third KEY a comment\n")},
		{name: "wildcards", want: works, prepare: knownAs("[127.?.*]:* KEY\n")},
		{name: "a negated name", want: unknownKey, prepare: knownAs("[*]:*,!NAME KEY\n")},
		{name: "the name without its port", want: works, prepare: knownAs("127.0.0.1 KEY\n")},
		{name: "another key without the port", want: unknownKey, prepare: knownAs("127.0.0.1 OTHER\n")},
		{name: "the right key only without the port", want: changedKey, prepare: knownAs("127.0.0.1 KEY\nNAME OTHER\n")},
		{name: "the key of another port", want: unknownKey, prepare: knownAs("[127.0.0.1]:1 KEY\n")},
		{name: "an old key before the new", want: works, prepare: knownAs("NAME OTHER\nNAME KEY\n")},
		{name: "CRLF, tabs and broken lines", want: works,
			prepare: knownAs("# note\r\n\r\nbroken\r\nNAME ssh-future AAAA\r\n@odd NAME OTHER\r\n  NAME\tKEY\r\n")},
		{name: "a commented key", want: unknownKey, prepare: knownAs("#NAME KEY\n")},
		{name: "a revoked key", want: badHostKey, prepare: knownAs("NAME KEY\n@revoked * KEY\n")},
		{name: "a revoked key and accept-new", want: badHostKey, prepare: knownAs("@revoked * KEY\n", acceptNew)},
		{name: "a key that is revoked elsewhere", want: works, prepare: knownAs("NAME KEY\n@revoked other KEY\n")},
		{name: "the key as an authority", want: unknownKey, prepare: knownAs("@cert-authority * KEY\n")},
		{name: "HostKeyAlias", want: works, prepare: knownAs("PET KEY\nNAME OTHER\n", "HostKeyAlias Pet")},
		{name: "HostKeyAlias and accept-new", want: works, prepare: knownAs("", "HostKeyAlias pet", acceptNew)},
		{name: "a name in capitals", want: works,
			prepare: knownAs("[localhost]:PORT KEY\n", "HostName LocalHost", "AddressFamily inet")},
		{name: "NoHostAuthenticationForLocalhost", want: works, viaSSH: true,
			prepare: knownAs("", "NoHostAuthenticationForLocalhost yes")},
		{name: "CheckHostIP", want: works, viaSSH: true,
			prepare: knownAs("[localhost]:PORT,NAME KEY\n", "HostName localhost", "AddressFamily inet", "CheckHostIP yes")},
		{name: "a second file with a space", want: works, prepare: func(s *setup) {
			s.set(`UserKnownHostsFile %s "%s"`, s.path("missing"), s.write("my hosts", s.known))
			s.known = ""
		}},
		{name: "a token in the name of the file", want: works, prepare: func(s *setup) {
			s.write("hosts-box", s.known)
			s.set("UserKnownHostsFile %s", s.path("hosts-%n"))
			s.known = ""
		}},
		{name: "GlobalKnownHostsFile", want: works, prepare: func(s *setup) {
			s.set("GlobalKnownHostsFile %s", s.write("global", s.known))
			s.changeHostKey()
		}},
		{name: "KnownHostsCommand", want: works, viaSSH: true, prepare: func(s *setup) {
			s.set("KnownHostsCommand /bin/cat %s", s.write("inventory", s.known))
			s.known = ""
		}},
		{name: "RevokedHostKeys", want: badHostKey, viaSSH: true, prepare: func(s *setup) {
			s.set("RevokedHostKeys %s.pub", s.server.HostKey)
		}},
		{name: "only the ECDSA key is known", want: works, prepare: func(s *setup) { s.knowOnly("ecdsa") }},
		{name: "only the RSA key is known", want: works, prepare: func(s *setup) { s.knowOnly("rsa", "-b", "2048") }},
		{name: "a known key of a type that the host lacks", want: changedKey, prepare: func(s *setup) {
			s.known = s.server.Name() + " " + sshd.PublicKey(s, sshd.NewKey(s, "ecdsa", "")) + "\n"
			s.set(acceptNew)
		}},
		{name: "a host key below RequiredRSASize", want: badHostKey, prepare: func(s *setup) {
			s.knowOnly("rsa", "-b", "1024")
			s.set("RequiredRSASize 2048")
		}},
	}
}

// knowOnly gives the host a second key, and makes it the only one that is known.
func (s *setup) knowOnly(kind string, options ...string) {
	key := sshd.NewKey(s, kind, "", options...)
	s.sshd.Set("HostKey " + key)
	s.known = s.server.Name() + " " + sshd.PublicKey(s, key) + "\n"
}

// certifyHost gives the host a certificate, and makes its authority all that is known. It returns the authority's key.
func (s *setup) certifyHost(options ...string) string {
	authority := s.newKey()
	s.sshd.Set("HostCertificate " + sshd.Certify(s, authority, s.server.HostKey, append(options, "-h")...))
	s.known = "@cert-authority * " + sshd.PublicKey(s, authority) + "\n"
	return sshd.PublicKey(s, authority)
}

func hostCertificateCases() []parityCase {
	const name = "127.0.0.1"
	return []parityCase{
		{name: "a host certificate", want: works, prepare: func(s *setup) { s.certifyHost("-n", name) }},
		{name: "a host certificate for the alias", want: works, prepare: func(s *setup) {
			s.certifyHost("-n", "pet")
			s.set("HostKeyAlias pet")
		}},
		{name: "a host certificate with a wildcard", want: byRelease, viaSSH: true, prepare: func(s *setup) { s.certifyHost("-n", "127.*") }},
		{name: "a host certificate for another name", want: unknownKey, says: "certificate", prepare: func(s *setup) {
			s.certifyHost("-n", "other")
		}},
		{name: "an expired host certificate", want: unknownKey, says: "expired", prepare: func(s *setup) {
			s.certifyHost("-n", name, "-V", "-2d:-1d")
		}},
		{name: "an expired certificate of a known key", want: works, prepare: func(s *setup) {
			s.certifyHost("-n", name, "-V", "-2d:-1d")
			s.known += s.server.Known()
		}},
		{name: "a host certificate and an old key", want: works, prepare: func(s *setup) {
			s.certifyHost("-n", name)
			s.known += s.server.Name() + " " + sshd.PublicKey(s, s.key) + "\n"
		}},
		{name: "an unknown authority and a known key", want: works, prepare: func(s *setup) {
			s.certifyHost("-n", name)
			s.known = s.server.Known()
		}},
		{name: "an unknown authority and accept-new", want: works, prepare: func(s *setup) {
			s.certifyHost("-n", name)
			s.known = ""
			s.set("StrictHostKeyChecking accept-new")
		}},
		{name: "an authority for the name without its port", want: works, prepare: func(s *setup) {
			s.known = "@cert-authority 127.0.0.1 " + s.certifyHost("-n", name) + "\n"
		}},
		{name: "an authority for other hosts", want: unknownKey, prepare: func(s *setup) {
			s.known = "@cert-authority *.example.com " + s.certifyHost("-n", name) + "\n"
		}},
		{name: "a revoked authority", want: badHostKey, prepare: func(s *setup) {
			authority := s.certifyHost("-n", name)
			s.known += "@revoked * " + authority + "\n"
		}},
		{name: "CASignatureAlgorithms", want: unknownKey, prepare: func(s *setup) {
			s.certifyHost("-n", name)
			s.set("CASignatureAlgorithms rsa-sha2-512")
		}},
	}
}
