package remote

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// knownKeys is what known_hosts says about one host. x/crypto's reader differs from ssh's: it fails
// on lines about other hosts that ssh passes over, and takes an authority for the host's own key.
type knownKeys struct {
	own, authorities, revoked []knownKey
}

// knownKey is a key, and the file that lists it.
type knownKey struct {
	ssh.PublicKey
	file string
}

// add takes the lines of a file that are about the host, in the format of sshd(8). It passes over broken ones.
func (k *knownKeys) add(file, content, host string) {
	for line := range strings.Lines(strings.TrimPrefix(content, byteOrderMark)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		list := &k.own
		switch fields[0] {
		case "@cert-authority":
			list, fields = &k.authorities, fields[1:]
		case "@revoked":
			list, fields = &k.revoked, fields[1:]
		}
		if len(fields) < 3 || !namesHost(fields[0], host) {
			continue
		}
		if key := decodeKey(fields[1], fields[2]); key != nil {
			*list = append(*list, knownKey{key, file})
		}
	}
}

const byteOrderMark = "\ufeff"

// decodeKey returns nil unless the text is a key of the given kind.
func decodeKey(kind, text string) ssh.PublicKey {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	key, err := ssh.ParsePublicKey(data)
	if err != nil || key.Type() != keyTypeOf(kind) && key.Type() != kind {
		return nil
	}
	return key
}

// namesHost reports whether the first field of a line, a hash or a list of patterns, covers the host.
func namesHost(field, host string) bool {
	if hashed, isHashed := strings.CutPrefix(field, "|1|"); isHashed {
		encodedSalt, encodedHash, _ := strings.Cut(hashed, "|")
		salt, _ := base64.StdEncoding.DecodeString(encodedSalt)
		hash, _ := base64.StdEncoding.DecodeString(encodedHash)
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(host))
		return hmac.Equal(mac.Sum(nil), hash)
	}
	named := false
	for pattern := range strings.SplitSeq(strings.ToLower(field), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if !matches(pattern, host) {
			continue
		}
		if negated {
			return false
		}
		named = true
	}
	return named
}

// matches reports whether text fits a pattern in which * stands for any bytes, and ? for one.
func matches(pattern, text string) bool {
	// After a mismatch, the last * takes one more byte.
	afterStar, resume := -1, 0
	p := 0
	for t := 0; t < len(text); {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar, resume = p, t
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p++
			t++
		case afterStar >= 0:
			resume++
			p, t = afterStar, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// find returns the file that lists a key, or "".
func find(list []knownKey, key ssh.PublicKey) string {
	i := slices.IndexFunc(list, func(known knownKey) bool { return sameKey(plainKey(known.PublicKey), key) })
	if i < 0 {
		return ""
	}
	return list[i].file
}

func sameKey(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}

// plainKey returns the key that a certificate is for, or else the key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}
