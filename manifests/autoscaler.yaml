# The cluster autoscaler has no released manifest. pkg/addons fills in its image, flags and pools.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: cluster-autoscaler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-autoscaler}
rules:
- apiGroups: [""]
  resources: [nodes, namespaces, pods, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims, configmaps, podtemplates]
  verbs: [get, list, watch]
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceslices, deviceclasses], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods/status], verbs: [update]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [batch], resources: [jobs], verbs: [patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: cluster-autoscaler}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-autoscaler}
subjects:
- {kind: ServiceAccount, namespace: kube-system, name: cluster-autoscaler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: cluster-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-autoscaler}
subjects:
- {kind: ServiceAccount, namespace: kube-system, name: cluster-autoscaler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: kube-system, name: cluster-autoscaler}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cluster-autoscaler}
  template:
    metadata:
      labels: {app: cluster-autoscaler}
    spec:
      serviceAccountName: cluster-autoscaler
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: cluster-autoscaler
        image: registry.k8s.io/autoscaling/cluster-autoscaler
        command: [./cluster-autoscaler]
        args: [--cloud-provider=hetzner, --enforce-node-group-min-size]
        env:
        - name: HCLOUD_TOKEN
          valueFrom:
            secretKeyRef: {name: hcloud, key: token}
        ports:
        - {name: metrics, containerPort: 8085}
        readinessProbe:
          httpGet: {path: /health-check, port: metrics}
        resources:
          requests: {cpu: 100m, memory: 300Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
