# yaml-language-server: $schema=cluster.schema.json
# cluster-file.md lists every key. The addons commands need only name and addons.
apiVersion: kubectl-machines.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
certSANs: [api.example.com]
network: {cni: flannel}
ssh: {user: root}
hosts:
- {name: lb, address: 192.0.2.10, nodeIP: 10.0.0.10, roles: [load-balancer]}
- {name: cp1, address: 192.0.2.11, nodeIP: 10.0.0.11, roles: [control-plane]}
- {name: cp2, address: 192.0.2.12, nodeIP: 10.0.0.12, roles: [control-plane]}
- {name: cp3, address: 192.0.2.13, nodeIP: 10.0.0.13, roles: [control-plane]}
- {name: w1, address: 192.0.2.21, nodeIP: 10.0.0.21, labels: {disk: ssd}}
addons:
  hcloud-ccm: {network: prod, loadBalancers: {location: nbg1}}
  hcloud-csi: {defaultStorageClass: true}
  cluster-autoscaler:
    network: prod
    pools:
    - {name: small, serverType: cx23, location: nbg1, min: 0, max: 5}
