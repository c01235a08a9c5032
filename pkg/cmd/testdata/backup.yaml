# To go back, give this file to kubectl machines migrate --undo. Do not apply it: that replaces machines.
# Migration: {"legacy":true,"providerSpec":true,"location":true}
---
apiVersion: cluster.k8s.io/v1alpha1
kind: MachineDeployment
metadata:
  creationTimestamp: *
  generation: 1
  name: pool
  namespace: kube-system
  *
  uid: *
spec:
  replicas: 1
  selector:
    matchLabels:
      pool: pool
  template:
    metadata:
      labels:
        pool: pool
    spec:
      providerConfig:
        value:
          cloudProvider: hetzner
          cloudProviderSpec:
            datacenter: nbg1-dc3
            serverType: cx22
            token:
              secretKeyRef:
                key: token
                name: hetzner
                namespace: kube-system
          operatingSystem: ubuntu
          operatingSystemSpec: {}
      versions:
        kubelet: 1.34.3
---
apiVersion: cluster.k8s.io/v1alpha1
kind: MachineSet
metadata:
  creationTimestamp: *
  generation: 1
  labels:
    machine-template-hash: "1"
    pool: pool
  name: pool-1
  namespace: kube-system
  ownerReferences:
  - apiVersion: cluster.k8s.io/v1alpha1
    controller: true
    kind: MachineDeployment
    name: pool
    uid: *
  *
  uid: *
spec:
  replicas: 1
  selector:
    matchLabels:
      machine-template-hash: "1"
      pool: pool
  template:
    metadata:
      labels:
        machine-template-hash: "1"
        pool: pool
    spec:
      providerConfig:
        value:
          cloudProvider: hetzner
          cloudProviderSpec:
            datacenter: nbg1-dc3
            serverType: cx22
            token:
              secretKeyRef:
                key: token
                name: hetzner
                namespace: kube-system
          operatingSystem: ubuntu
          operatingSystemSpec: {}
      versions:
        kubelet: 1.34.3
# End of the backup.
