apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apiresourceschemas.apis.kcp.io
spec:
  group: apis.kcp.io
  scope: Cluster
  names: {plural: apiresourceschemas, singular: apiresourceschema, kind: APIResourceSchema, listKind: APIResourceSchemaList, categories: [kcp]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Group, type: string, jsonPath: .spec.group}
    - {name: Kind, type: string, jsonPath: .spec.names.kind}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: One immutable revision of a CRD, named PREFIX.PLURAL.GROUP.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: >-
            self.metadata.name.substring(self.metadata.name.indexOf('.') + 1) ==
            self.spec.names.plural + '.' + (self.spec.group == '' ? 'core' : self.spec.group)
          message: the name must be PREFIX.PLURAL.GROUP
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata:
            type: object
            properties:
              name: {type: string, maxLength: 253, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?\.'}
          spec:
            type: object
            required: [group, names, scope, versions]
            x-kubernetes-validations:
            - {rule: self == oldSelf, message: a schema is immutable; give the new revision another prefix}
            - {rule: size(self.versions) == 1 || has(self.conversion), message: several versions need a conversion}
            properties:
              group:
                type: string
                maxLength: 253
                x-kubernetes-validations:
                - rule: self.contains('.') || self in ['', 'apps', 'batch', 'extensions', 'policy', 'autoscaling']
                  message: a group needs a dot
              scope: {type: string, enum: [Cluster, Namespaced]}
              names:
                type: object
                required: [plural, singular, kind, listKind]
                properties:
                  plural: {type: string, minLength: 1, maxLength: 63}
                  singular: {type: string, minLength: 1, maxLength: 63}
                  kind: {type: string, minLength: 1, maxLength: 63}
                  listKind: {type: string, minLength: 1, maxLength: 63}
                  shortNames: {type: array, items: {type: string}}
                  categories: {type: array, items: {type: string}}
              nameValidation:
                description: Plain Kubernetes validates every name as a DNS1123Subdomain.
                type: string
                enum: [DNS1123Subdomain, PathSegmentName]
                default: DNS1123Subdomain
              versions:
                type: array
                minItems: 1
                maxItems: 100
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-validations:
                - {rule: "self.exists_one(v, v.storage)", message: exactly one version must be the storage version}
                items:
                  type: object
                  required: [name, storage, schema]
                  properties:
                    name: {type: string, maxLength: 63, pattern: '^v[1-9][0-9]*([a-z]+[1-9][0-9]*)?$'}
                    served: {type: boolean, default: true}
                    storage: {type: boolean}
                    deprecated: {type: boolean}
                    deprecationWarning: {type: string}
                    schema:
                      description: The OpenAPI schema itself, with no openAPIV3Schema around it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                    subresources:
                      type: object
                      properties:
                        status: {type: object}
                        scale:
                          type: object
                          required: [specReplicasPath, statusReplicasPath]
                          properties:
                            specReplicasPath: {type: string}
                            statusReplicasPath: {type: string}
                            labelSelectorPath: {type: string}
                    additionalPrinterColumns:
                      type: array
                      items:
                        type: object
                        required: [name, type, jsonPath]
                        properties:
                          name: {type: string}
                          type: {type: string}
                          jsonPath: {type: string}
                          format: {type: string}
                          description: {type: string}
                          priority: {type: integer, format: int32}
                    selectableFields:
                      type: array
                      items:
                        type: object
                        required: [jsonPath]
                        properties:
                          jsonPath: {type: string}
              conversion:
                type: object
                required: [strategy]
                x-kubernetes-validations:
                - rule: (self.strategy == 'Webhook') == has(self.webhook)
                  message: webhook goes with the strategy Webhook, and only with that
                properties:
                  strategy: {type: string, enum: [None, Webhook]}
                  webhook:
                    type: object
                    required: [conversionReviewVersions]
                    properties:
                      conversionReviewVersions: {type: array, items: {type: string}}
                      clientConfig:
                        description: As in kcp, this has no Service. The annotation kubectl-machines.dev/crd can name one.
                        type: object
                        required: [url]
                        properties:
                          url: {type: string}
                          caBundle: {type: string, format: byte}
