package host_test

import (
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

func TestOnlyOurOwnAuthorizedKeysAreChanged(t *testing.T) {
	const (
		path   = "/root/.ssh/authorized_keys"
		others = "# By hand\nssh-ed25519 OTHER someone\nfrom=\"10.0.0.1\" ssh-ed25519 FIRST limited\n"
	)
	h := stubhost.New(t)
	h.Write(path, "ssh-ed25519 FIRST from Hetzner\n"+others+"ssh-rsa REVOKED kubectl-machines")
	for range 2 {
		h.Succeeds(host.Authorize([]string{"ssh-ed25519 FIRST", "ssh-rsa SECOND"}).Text)
		testenv.Equal(t, "the file", h.Read(path), others+"ssh-ed25519 FIRST kubectl-machines\nssh-rsa SECOND kubectl-machines\n")
	}
}
