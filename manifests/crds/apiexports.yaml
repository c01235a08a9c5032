# Only v1alpha2 is served. With no conversion, a write through v1alpha1 would erase spec.resources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apiexports.apis.kcp.io
spec:
  group: apis.kcp.io
  scope: Cluster
  names: {plural: apiexports, singular: apiexport, kind: APIExport, listKind: APIExportList, categories: [kcp]}
  versions:
  - name: v1alpha2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Identity-Valid, type: string, jsonPath: '.status.conditions[?(@.type=="IdentityValid")].status'}
    - {name: Identity, type: string, priority: 1, jsonPath: .status.identityHash}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A set of APIResourceSchemas that clusters can bind, under one identity.
        type: object
        x-kubernetes-validations:
        - rule: "oldSelf.?status.?identityHash.orValue('') in ['', self.?status.?identityHash.orValue('')]"
          message: status.identityHash is written once
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              resources:
                type: array
                maxItems: 2000
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name, group]
                items:
                  type: object
                  required: [name, group, schema]
                  x-kubernetes-validations:
                  - rule: "self.schema.endsWith('.' + self.name + '.' + (self.group == '' ? 'core' : self.group))"
                    message: schema must end in .NAME.GROUP
                  properties:
                    name: {description: The plural., type: string, minLength: 1, maxLength: 63}
                    group: {type: string, maxLength: 253}
                    schema: {description: The name of an APIResourceSchema., type: string, maxLength: 253}
                    storage:
                      type: object
                      default: {crd: {}}
                      x-kubernetes-validations:
                      - {rule: "!has(self.virtual)", message: only kcp has virtual storage}
                      properties:
                        crd: {type: object}
                        virtual: {type: object, x-kubernetes-preserve-unknown-fields: true}
              identity:
                type: object
                properties:
                  secretRef:
                    description: The Secret whose key "key" is the identity. It never leaves this cluster.
                    type: object
                    properties:
                      namespace: {type: string}
                      name: {type: string}
              maximalPermissionPolicy:
                description: Stored, but only kcp enforces it.
                type: object
                properties:
                  local: {type: object}
              permissionClaims:
                description: Requests for access to other resources. They are recorded, and grant nothing.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [group, resource, identityHash]
                items:
                  type: object
                  required: [resource, verbs]
                  properties:
                    group: {type: string, default: ""}
                    resource: {type: string, minLength: 1}
                    identityHash: {type: string, default: ""}
                    verbs: {type: array, minItems: 1, items: {type: string}}
                    defaultSelector:
                      type: object
                      properties:
                        matchAll: {type: boolean}
                        matchLabels: {type: object, additionalProperties: {type: string}}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string}
                              values: {type: array, items: {type: string}}
          status:
            type: object
            properties:
              identityHash: {description: The SHA-256 of the identity., type: string, maxLength: 128}
              conditions:
                type: array
                items:
                  type: object
                  required: [type, status, lastTransitionTime]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    lastTransitionTime: {type: string, format: date-time}
                    severity: {type: string, enum: [Error, Warning, Info]}
                    reason: {type: string}
                    message: {type: string}
