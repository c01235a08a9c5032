# What the first release (0d759a9) left in a provider. Only the identity and the clusters' UIDs are replaced.
---
apiVersion: v1
data:
  key: cHJvdmlkZXI=
kind: Secret
metadata:
  name: first-remote
  namespace: kcp-system
  uid: 6fbf0458-0b55-4ea8-bf07-031fbd52af59
type: Opaque
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: v0e9b8103c693.widgets.first.example.com
  uid: 5d60f3f1-11e8-44e4-89b3-fd0029ba9589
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
  name: v4539e3e3f632.widgets.first.example.com
  uid: ac657e70-6be5-4cb9-a97d-831e7bbd2a4c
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
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  name: first-remote
  uid: b26010f3-20ba-41d6-981a-3306c97152ce
spec:
  identity:
    secretRef:
      name: first-remote
      namespace: kcp-system
  resources:
  - group: first.example.com
    name: widgets
    schema: v0e9b8103c693.widgets.first.example.com
    storage:
      crd: {}
status:
  conditions:
  - lastTransitionTime: "2026-12-28T08:12:11Z"
    status: "True"
    type: IdentityValid
  identityHash: 5c4c1964340aca5b65393bbe9d3249cdd71be26665b3320ad694f034f2743283
