# What the first release (0d759a9) left in a consumer. Only the identity and the clusters' UIDs are replaced.
---
apiVersion: v1
data:
  key: Y29uc3VtZXI=
kind: Secret
metadata:
  name: first-local
  namespace: kcp-system
  uid: 17dc7959-e877-43e4-8288-120a4f4ac0a7
type: Opaque
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  annotations:
    kubectl-machines.dev/mirror-of: provider:first-remote
    kubectl-machines.dev/origin: v0e9b8103c693.widgets.first.example.com
  name: m0e9b8103c693.widgets.first.example.com
  uid: b01136a8-26aa-466f-a181-e2cbab8ade21
spec:
  conversion:
    strategy: None
  group: first.example.com
  nameValidation: DNS1123Subdomain
  names:
    kind: Widget
    listKind: WidgetList
    plural: widgets
    singular: widget
  scope: Cluster
  versions:
  - name: v1
    schema:
      properties:
        spec:
          properties:
            colour:
              type: string
            size:
              type: integer
          type: object
      type: object
    served: true
    storage: true
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  annotations:
    kubectl-machines.dev/mirror-of: provider:first-remote
    kubectl-machines.dev/origin: v4539e3e3f632.widgets.first.example.com
  name: m4539e3e3f632.widgets.first.example.com
  uid: f129ec1e-60a5-420e-bec5-aa0e2a15b1f3
spec:
  conversion:
    strategy: None
  group: first.example.com
  nameValidation: DNS1123Subdomain
  names:
    kind: Widget
    listKind: WidgetList
    plural: widgets
    singular: widget
  scope: Cluster
  versions:
  - name: v1
    schema:
      properties:
        spec:
          properties:
            size:
              type: integer
          type: object
      type: object
    served: true
    storage: true
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: v0270c67c2e0e.gadgets.first.example.com
  uid: 2832f8b3-e472-4f07-9aca-38e4337220cb
spec:
  conversion:
    strategy: None
  group: first.example.com
  nameValidation: DNS1123Subdomain
  names:
    kind: Gadget
    listKind: GadgetList
    plural: gadgets
    singular: gadget
  scope: Cluster
  versions:
  - name: v1
    schema:
      properties:
        spec:
          properties:
            colour:
              type: string
            size:
              type: integer
          type: object
      type: object
    served: true
    storage: true
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  name: first-local
  uid: c3d35684-f512-431a-b880-8f565b58ff0d
spec:
  identity:
    secretRef:
      name: first-local
      namespace: kcp-system
  resources:
  - group: first.example.com
    name: gadgets
    schema: v0270c67c2e0e.gadgets.first.example.com
    storage:
      crd: {}
status:
  conditions:
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: IdentityValid
  identityHash: 6bfbd709d5fdc0618ab5ea71913d552464b1fad43b2fc34cf25e96f3d2a904dc
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  annotations:
    kubectl-machines.dev/mirror-of: provider:first-remote
    kubectl-machines.dev/provider-cluster: PROVIDER-CLUSTER
    kubectl-machines.dev/provider-context: provider
  name: first-remote.from.provider
  uid: 5ce755ba-8efb-433b-8bf6-8773a9ad6083
spec:
  resources:
  - group: first.example.com
    name: widgets
    schema: m0e9b8103c693.widgets.first.example.com
    storage:
      crd: {}
status:
  conditions:
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: IdentityValid
  identityHash: 5c4c1964340aca5b65393bbe9d3249cdd71be26665b3320ad694f034f2743283
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: first-local
  uid: e8aa273a-312f-4b2e-8fea-c9e533f59683
spec:
  reference:
    export:
      name: first-local
status:
  apiExportClusterName: CONSUMER-CLUSTER
  boundResources:
  - group: first.example.com
    resource: gadgets
    schema:
      UID: 2832f8b3-e472-4f07-9aca-38e4337220cb
      identityHash: 6bfbd709d5fdc0618ab5ea71913d552464b1fad43b2fc34cf25e96f3d2a904dc
      name: v0270c67c2e0e.gadgets.first.example.com
    storageVersions:
    - v1
  conditions:
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: APIExportValid
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: BindingUpToDate
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: InitialBindingCompleted
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: PermissionClaimsValid
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: Ready
  phase: Bound
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: first-remote
  uid: 5a1e22e0-59a8-4d57-8175-4d758aee48b3
spec:
  reference:
    export:
      name: first-remote
      path: provider
status:
  apiExportClusterName: PROVIDER-CLUSTER
  boundResources:
  - group: first.example.com
    resource: widgets
    schema:
      UID: b01136a8-26aa-466f-a181-e2cbab8ade21
      identityHash: 5c4c1964340aca5b65393bbe9d3249cdd71be26665b3320ad694f034f2743283
      name: m0e9b8103c693.widgets.first.example.com
    storageVersions:
    - v1
  conditions:
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: APIExportValid
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: BindingUpToDate
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: InitialBindingCompleted
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: PermissionClaimsValid
  - lastTransitionTime: "2026-12-28T08:12:14Z"
    status: "True"
    type: Ready
  phase: Bound
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kubectl-machines.dev/binding: first-local
    kubectl-machines.dev/binding-uid: e8aa273a-312f-4b2e-8fea-c9e533f59683
    kubectl-machines.dev/identity: 6bfbd709d5fdc0618ab5ea71913d552464b1fad43b2fc34cf25e96f3d2a904dc
  labels:
    kubectl-machines.dev/bound: "true"
  name: gadgets.first.example.com
  uid: 31bcb618-c985-411d-b9fe-ec15277b59ff
spec:
  conversion:
    strategy: None
  group: first.example.com
  names:
    kind: Gadget
    listKind: GadgetList
    plural: gadgets
    singular: gadget
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              colour:
                type: string
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kubectl-machines.dev/binding: first-remote
    kubectl-machines.dev/binding-uid: 5a1e22e0-59a8-4d57-8175-4d758aee48b3
    kubectl-machines.dev/identity: 5c4c1964340aca5b65393bbe9d3249cdd71be26665b3320ad694f034f2743283
  labels:
    kubectl-machines.dev/bound: "true"
  name: widgets.first.example.com
  uid: 4e3d760a-db59-444a-a853-23cca9e5dc1d
spec:
  conversion:
    strategy: None
  group: first.example.com
  names:
    kind: Widget
    listKind: WidgetList
    plural: widgets
    singular: widget
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              colour:
                type: string
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: true
