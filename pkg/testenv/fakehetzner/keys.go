package fakehetzner

import (
	"net/http"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"
)

// AddSSHKey adds a key. Its line of authorized_keys may be empty, for one that is only looked up.
func (p *Project) AddSSHKey(name, publicKey string) {
	defer p.lock()()
	p.addKey(name, publicKey, nil)
}

func (p *Project) addKey(name, publicKey string, labels map[string]string) *resource {
	key := p.add("ssh_keys", name, labels)
	key.filters = map[string]string{"fingerprint": fingerprintOf(publicKey)}
	key.body = func() any {
		return schema.SSHKey{ID: key.id, Name: name, PublicKey: publicKey, Fingerprint: key.filters["fingerprint"], Labels: key.labels}
	}
	return key
}

func (p *Project) createKey(request schema.SSHKeyCreateRequest) answer {
	labels, refusal := p.checkNew("ssh_keys", request.Name, request.Labels)
	fingerprint := fingerprintOf(request.PublicKey)
	switch {
	case refusal != nil:
		return *refusal
	case fingerprint == "" || strings.HasPrefix(request.PublicKey, " "):
		return invalid("public_key")
	case slices.ContainsFunc(p.resources, func(r *resource) bool { return r.filters["fingerprint"] == fingerprint }):
		return failure(http.StatusConflict, "uniqueness_error", "SSH key with the same fingerprint already exists")
	default:
		return p.addKey(request.Name, request.PublicKey, labels).shown(http.StatusCreated)
	}
}

// fingerprintOf is empty for what is no key.
func fingerprintOf(line string) string {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return ""
	}
	return ssh.FingerprintLegacyMD5(key)
}
