# yaml-language-server: $schema=cluster.schema.json
# For your editor: kubectl machines cluster example schema > cluster.schema.json
# For any key:     kubectl machines explain hetzner.workers
#
# Set HCLOUD_TOKEN, then: kubectl machines cluster apply -f cluster.yaml
# It shows the monthly price, and asks before it creates anything.
name: prod
kubernetesVersion: v1.34.3

hetzner:
  location: nbg1
  # With a count of 3, the cluster survives the loss of any one server.
  controlPlanes: {count: 1, serverType: cx23}
  workers:
  - {name: web, count: 2, serverType: cx23}
  # Who may reach SSH. The default is anyone who has your key.
  # allowSSHFrom: [203.0.113.7/32]

# The cloud controller comes by itself. This adds volumes.
addons:
  hcloud-csi: {}
