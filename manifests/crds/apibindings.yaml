# Only v1alpha2 is served. With no conversion, a write through v1alpha1 would damage the claims.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apibindings.apis.kcp.io
spec:
  group: apis.kcp.io
  scope: Cluster
  names: {plural: apibindings, singular: apibinding, kind: APIBinding, listKind: APIBindingList, categories: [kcp]}
  versions:
  - name: v1alpha2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Export, type: string, jsonPath: .spec.reference.export.name}
    - {name: Provider, type: string, jsonPath: .spec.reference.export.path}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Up-To-Date, type: string, jsonPath: '.status.conditions[?(@.type=="BindingUpToDate")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="BindingUpToDate")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A wish for the resources of an APIExport, which "kubectl machines bind sync" fulfils.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: "oldSelf.?status.?phase.orValue('') == '' || self.?status.?phase.orValue('') != ''"
          message: status.phase cannot go back to empty
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            required: [reference]
            properties:
              reference:
                type: object
                required: [export]
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: the reference is immutable}
                properties:
                  export:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 253}
                      path:
                        description: An alias for the cluster that has the export. Leave it out for this cluster.
                        type: string
                        maxLength: 253
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
              permissionClaims:
                description: Answers to the export's claims. They are recorded, and grant nothing.
                type: array
                maxItems: 500
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [group, resource, identityHash]
                items:
                  type: object
                  required: [resource, verbs, selector, state]
                  properties:
                    group: {type: string, default: ""}
                    resource: {type: string, minLength: 1}
                    identityHash: {type: string, default: ""}
                    verbs: {type: array, minItems: 1, items: {type: string}}
                    state: {type: string, enum: [Accepted, Rejected]}
                    defaultSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    selector:
                      type: object
                      x-kubernetes-validations:
                      - {rule: self == oldSelf, message: the selector is immutable}
                      - rule: "self.?matchAll.orValue(false) != (has(self.matchLabels) || has(self.matchExpressions))"
                        message: give either matchAll, or labels and expressions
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
              phase: {type: string, enum: ["", Binding, Bound]}
              apiExportClusterName: {description: The UID of the provider's kube-system namespace., type: string}
              boundResources:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [group, resource]
                items:
                  type: object
                  required: [group, resource, schema]
                  properties:
                    group: {type: string}
                    resource: {type: string}
                    storageVersions: {type: array, items: {type: string}}
                    schema:
                      type: object
                      required: [name, UID, identityHash]
                      properties:
                        name: {type: string, minLength: 1}
                        UID: {type: string, minLength: 1}
                        identityHash: {type: string, minLength: 1}
              exportPermissionClaims:
                type: array
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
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
