package remote

import (
	"crypto/rsa"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const certificateSuffix = "-cert-v01@openssh.com"

// algorithms returns those that both the library and ssh_config have. The library's order is kept,
// since its ciphers differ in speed from OpenSSH's.
func (h *hop) algorithms() ssh.Config {
	supported, insecure := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	if h.args == nil {
		insecure = ssh.Algorithms{}
	}
	return ssh.Config{
		KeyExchanges: h.permitted("kexalgorithms", supported.KeyExchanges, insecure.KeyExchanges),
		Ciphers:      h.permitted("ciphers", supported.Ciphers, insecure.Ciphers),
		MACs:         h.permitted("macs", supported.MACs, insecure.MACs),
	}
}

// hostKeyAlgorithms returns those of ssh_config that the library has. The ones that can be checked
// come first, since any other kind of key would look as if it had changed.
func (h *hop) hostKeyAlgorithms(canCheck func(algorithm string) bool) []string {
	supported := ssh.SupportedAlgorithms().HostKeys
	configured := append([]string{ssh.KeyAlgoED25519}, supported...)
	if list := h.value("hostkeyalgorithms"); list != "" {
		configured = strings.Split(list, ",")
	}
	supported = append(supported, ssh.InsecureAlgorithms().HostKeys...)
	var first, rest []string
	for _, algorithm := range configured {
		switch {
		case !slices.Contains(supported, algorithm):
		case canCheck(algorithm):
			first = append(first, algorithm)
		default:
			rest = append(rest, algorithm)
		}
	}
	return append(first, rest...)
}

// signatureAlgorithms returns the ways in which ssh_config lets a user's key sign.
func (h *hop) signatureAlgorithms(key ssh.PublicKey) []string {
	algorithms := []string{plainKey(key).Type()}
	if algorithms[0] == ssh.KeyAlgoRSA {
		algorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	}
	return slices.DeleteFunc(algorithms, func(name string) bool {
		if isCertificate(key.Type()) {
			name = strings.TrimSuffix(name, "@openssh.com") + certificateSuffix
		}
		// The keyword was renamed in OpenSSH 8.5.
		return !h.permits("pubkeyacceptedalgorithms", name) || !h.permits("pubkeyacceptedkeytypes", name)
	})
}

// tooShort reports whether a key has fewer bits than RequiredRSASize.
func (h *hop) tooShort(key ssh.PublicKey) bool {
	wrapped, ok := plainKey(key).(ssh.CryptoPublicKey)
	if !ok {
		return false
	}
	rsaKey, ok := wrapped.CryptoPublicKey().(*rsa.PublicKey)
	return ok && rsaKey.N.BitLen() < h.number("requiredrsasize", 1024)
}

func isCertificate(algorithm string) bool { return strings.HasSuffix(algorithm, certificateSuffix) }

// keyTypeOf returns the type of the plain key that an algorithm uses.
func keyTypeOf(algorithm string) string {
	if strings.HasPrefix(algorithm, "rsa-sha2-") {
		return ssh.KeyAlgoRSA
	}
	return strings.TrimSuffix(algorithm, certificateSuffix)
}
