# Ready to bind to people. Nobody has them at first.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machines-bypass}
rules:
- {apiGroups: [cluster.k8s.io], resources: [machines, machinedeployments], verbs: [bypass]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machines-bind}
rules:
- {apiGroups: [apis.kcp.io], resources: [apiexports], verbs: [get, bind]}
- {apiGroups: [apis.kcp.io], resources: [apiresourceschemas], verbs: [get]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
