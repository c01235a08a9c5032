package remote

import (
	"context"

	"golang.org/x/crypto/ssh"
)

// PublicKeys returns the keys that a login to the target would offer, in their order. It does not connect.
func (d *Dialer) PublicKeys(ctx context.Context, target Target) ([]ssh.PublicKey, error) {
	ctx, hangUpOnAgent := context.WithCancel(ctx)
	defer hangUpOnAgent()
	h, err := d.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	ring := &keyring{dialer: d, hop: h}
	ring.connectAgent(ctx)
	identities, err := ring.identities(ctx)
	var keys []ssh.PublicKey
	for _, key := range identities {
		if key.public != nil {
			keys = append(keys, plainKey(key.public))
		}
	}
	return keys, err
}
