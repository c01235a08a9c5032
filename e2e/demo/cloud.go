package main

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"

	"golang.org/x/crypto/ssh"
)

func (d *demo) cloudPlan(ctx context.Context) {
	_, private, _ := ed25519.GenerateKey(nil) // Neither can fail.
	key, _ := ssh.MarshalPrivateKey(private, "")
	d.write("id_ed25519", "%s", pem.EncodeToMemory(key))
	d.write("hetzner.yaml", `name: prod
kubernetesVersion: v1.34.3
ssh: {identityFile: id_ed25519}
hetzner:
  location: nbg1
  allowSSHFrom: [203.0.113.7]
  controlPlanes: {count: 3, serverType: cx23}
  workers:
  - {name: web, count: 2, serverType: cx33}
`)
	d.say("A token and a short file are enough for a whole cluster on Hetzner. This is its plan, at the stand-in's made-up prices:")
	d.kubectl(ctx, 0, "machines cluster apply -f hetzner.yaml --dry-run=client")
}
