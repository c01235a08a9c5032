apiVersion: kubectl-machines.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
endpoint: k8s.example.com:6443
certSANs: [api.example.com]
network: {podCIDR: 10.244.0.0/16, serviceCIDR: 10.96.0.0/12, cni: flannel}
ssh: {user: admin, port: 2222, identityFile: ~/.ssh/id_ed25519, jump: bastion.example.com}
packages: https://mirror.example.com/kubernetes
images: [images/*.tar]
hosts:
- {name: lb, local: true, roles: [load-balancer]}
- {name: cp1, address: 192.0.2.11, nodeIP: 10.0.0.2, roles: [control-plane, worker], ssh: {user: root}}
- {name: w1, address: 192.0.2.21, roles: [worker], labels: {disk: ssd}, taints: ["gpu=true:NoSchedule"]}
addons:
  hcloud-ccm:
    version: v1.35.0
    sha256: [089d342f]
    network: private
    routes: false
    podCIDR: 10.244.0.0/16
    loadBalancers: {enabled: true, location: nbg1, type: lb11, usePrivateIP: true}
    ignoreNodes: [w1]
    env: {HCLOUD_DEBUG: "true"}
  hcloud-csi: {defaultStorageClass: true, onControlPlane: false, env: {LOG_LEVEL: debug}}
  system-upgrade-controller: {}
  flannel: {podCIDR: 10.244.0.0/16, interface: enp7s0}
  calico: {podCIDR: 10.244.0.0/16, encapsulation: ipip}
  cluster-autoscaler:
    version: v1.34.5
    containerImage: mirror.example.com/autoscaler:v1.34.5
    image: debian-12
    network: private
    firewall: nodes
    sshKey: admin
    publicIPv4: false
    extraArgs: [--v=4]
    pools:
    - {name: small, serverType: cx23, location: nbg1, min: 0, max: 5, image: ubuntu-24.04, labels: {a: b}, taints: ["a:NoExecute"], cloudInitFile: user-data}
charts:
- {name: ingress, chart: ./charts/ingress, version: 1.0.0, namespace: ingress, values: [ingress.yaml]}
