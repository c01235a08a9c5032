# yaml-language-server: $schema=cluster.schema.json
# For your editor: kubectl machines cluster example schema > cluster.schema.json
# For any key:     kubectl machines explain hosts.nodeIP
#
# Put in your hosts, then: kubectl machines cluster apply -f cluster.yaml
name: prod
kubernetesVersion: v1.34.3

# A login that your ssh reaches the hosts with: root, or a user with sudo.
ssh: {user: root}

# Hosts need systemd. A control plane needs 2 CPUs and 1,700 MB.
# With three control planes, the cluster survives the loss of any one host.
hosts:
- {address: 192.0.2.11, roles: [control-plane]}
- {address: 192.0.2.12, roles: [worker]}
- {address: 192.0.2.13, roles: [worker]}

# The pod network is Flannel, whose manifest is downloaded from GitHub. To bring your own:
# network: {cni: none}

# Encrypted backups, once you have a key from age-keygen:
# backups: {recipients: [age1...], to: ./backups}
