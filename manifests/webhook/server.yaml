apiVersion: v1
kind: Namespace
metadata:
  name: kubectl-machines
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machines-webhook}
rules:
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
- {apiGroups: [apis.kcp.io], resources: [apiresourceschemas, apiexports, apibindings], verbs: [get, list, watch]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [kubectl-machines, zz-kubectl-machines]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubectl-machines-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-machines-webhook}
subjects:
- {kind: ServiceAccount, namespace: kubectl-machines, name: kubectl-machines-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [kubectl-machines-webhook], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-machines-webhook}
subjects:
- {kind: ServiceAccount, namespace: kubectl-machines, name: kubectl-machines-webhook}
---
# The server fills it in.
apiVersion: v1
kind: Secret
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
---
apiVersion: v1
kind: Service
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
spec:
  selector: {app.kubernetes.io/name: kubectl-machines-webhook}
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kubectl-machines-webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: kubectl-machines, name: kubectl-machines-webhook}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: kubectl-machines-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubectl-machines-webhook}
    spec:
      serviceAccountName: kubectl-machines-webhook
      terminationGracePeriodSeconds: 30
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: kubectl-machines-webhook}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: webhook
        image: localhost/kubectl-machines-webhook:dev
        imagePullPolicy: IfNotPresent
        # The server goes on answering while the Service's endpoints catch up, and the API server gives up its connections.
        args: [--shutdown-delay=8s]
        ports:
        - {name: https, containerPort: 9443}
        - {name: health, containerPort: 8081}
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 20m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
