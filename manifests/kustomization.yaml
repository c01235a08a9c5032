apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds/apiresourceschemas.yaml
- crds/apiexports.yaml
- crds/apibindings.yaml
- webhook/server.yaml
- webhook/roles.yaml
- webhook/hooks.yaml
