# Mutating configurations run in the order of their names. Intent has to see the bypass annotation
# before machine-controller's hook strips it, and only once. It never patches.
#
# The condition spec-changed is mirrored by machine.SpecChanges. It pairs each field's new and old
# value. A plain comparison of the specs would lock machine-controller out, since its client drops
# nulls, empty values and unknown keys.
#
# The unpause hooks guard against a mistake, so the field manager's name is enough to tell migrate's own
# unpause. That one never reaches the server, and works while it is down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kubectl-machines
webhooks:
- name: intent.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /machines/intent}
  rules:
  - {apiGroups: [cluster.k8s.io], apiVersions: [v1alpha1], resources: [machines], operations: [UPDATE]}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  reinvocationPolicy: Never
  matchConditions:
  - name: spec-changed
    expression: >-
      [[dyn(object.?spec.orValue(null)), dyn(oldObject.?spec.orValue(null))]].exists(s, [
        s.map(x, dyn(x.?providerSpec.?value.orValue(null))),
        s.map(x, dyn(x.?providerSpec.?valueFrom.orValue(null))),
        s.map(x, dyn(x.?providerConfig.orValue(null))),
        s.map(x, dyn(x.?configSource.orValue(null))),
        s.map(x, dyn(x.?versions.?kubelet.orValue(null))),
        s.map(x, dyn(x.?versions.?controlPlane.orValue(null))),
        s.map(x, dyn(x.?metadata.?labels.orValue(null))),
        s.map(x, dyn(x.?metadata.?annotations.orValue(null))),
        s.map(x, dyn(x.?taints.orValue(null))).map(x, type(x) != list ? x : dyn(x.map(t,
          [dyn(t.?key.orValue(null)), dyn(t.?value.orValue(null)), dyn(t.?effect.orValue(null))].map(v, v == null ? dyn('') : v)))),
        s.map(x, dyn(s[0].?metadata.?name.orValue(null) == object.metadata.name ? null : dyn(x.?metadata.?name.orValue(null)))),
        s.map(x, dyn(s[1].?providerID.orValue(null) in [dyn(null), dyn('')] ? null : dyn(x.?providerID.orValue(null))))
      ].exists(pair, pair[0] != pair[1] && !pair.all(v, v in [dyn(null), dyn(''), dyn({}), dyn([])])))
- name: unpause-intent.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /deployments/intent}
  rules:
  - {apiGroups: [cluster.k8s.io], apiVersions: [v1alpha1], resources: [machinedeployments], operations: [UPDATE]}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  reinvocationPolicy: Never
  objectSelector:
    matchExpressions:
    - {key: kubectl-machines.dev/was-paused, operator: Exists}
  matchConditions:
  - name: unpaused-by-someone-else
    expression: >-
      dyn(oldObject.?spec.?paused.orValue(false)) == true && dyn(object.?spec.?paused.orValue(false)) != true &&
      request.?options.?fieldManager.orValue('') != 'machines-plugin'
---
# Strip comes last. A stored annotation would let a later edit through.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-kubectl-machines
webhooks:
- name: strip.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /machines/strip}
  rules:
  - {apiGroups: [cluster.k8s.io], apiVersions: [v1alpha1], resources: [machines, machinedeployments], operations: [CREATE, UPDATE]}
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  matchConditions:
  - name: annotated
    expression: "'kubermatic.io/bypass-no-spec-mutation-requirement' in object.metadata.?annotations.orValue({})"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kubectl-machines
webhooks:
- name: authority.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /machines/authority}
  rules:
  - {apiGroups: [cluster.k8s.io], apiVersions: [v1alpha1], resources: [machines], operations: [UPDATE]}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  matchConditions:
  - name: spec-changed
    expression: >-
      [[dyn(object.?spec.orValue(null)), dyn(oldObject.?spec.orValue(null))]].exists(s, [
        s.map(x, dyn(x.?providerSpec.?value.orValue(null))),
        s.map(x, dyn(x.?providerSpec.?valueFrom.orValue(null))),
        s.map(x, dyn(x.?providerConfig.orValue(null))),
        s.map(x, dyn(x.?configSource.orValue(null))),
        s.map(x, dyn(x.?versions.?kubelet.orValue(null))),
        s.map(x, dyn(x.?versions.?controlPlane.orValue(null))),
        s.map(x, dyn(x.?metadata.?labels.orValue(null))),
        s.map(x, dyn(x.?metadata.?annotations.orValue(null))),
        s.map(x, dyn(x.?taints.orValue(null))).map(x, type(x) != list ? x : dyn(x.map(t,
          [dyn(t.?key.orValue(null)), dyn(t.?value.orValue(null)), dyn(t.?effect.orValue(null))].map(v, v == null ? dyn('') : v)))),
        s.map(x, dyn(s[0].?metadata.?name.orValue(null) == object.metadata.name ? null : dyn(x.?metadata.?name.orValue(null)))),
        s.map(x, dyn(s[1].?providerID.orValue(null) in [dyn(null), dyn('')] ? null : dyn(x.?providerID.orValue(null))))
      ].exists(pair, pair[0] != pair[1] && !pair.all(v, v in [dyn(null), dyn(''), dyn({}), dyn([])])))
- name: unpause-authority.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /deployments/authority}
  rules:
  - {apiGroups: [cluster.k8s.io], apiVersions: [v1alpha1], resources: [machinedeployments], operations: [UPDATE]}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  objectSelector:
    matchExpressions:
    - {key: kubectl-machines.dev/was-paused, operator: Exists}
  matchConditions:
  - name: unpaused-by-someone-else
    expression: >-
      dyn(oldObject.?spec.?paused.orValue(false)) == true && dyn(object.?spec.?paused.orValue(false)) != true &&
      request.?options.?fieldManager.orValue('') != 'machines-plugin'
- name: bindings.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /bindings}
  rules:
  - {apiGroups: [apis.kcp.io], apiVersions: [v1alpha2], resources: [apibindings], operations: [CREATE]}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
- name: exports.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /exports}
  rules:
  - {apiGroups: [apis.kcp.io], apiVersions: [v1alpha2], resources: [apiexports], operations: [UPDATE]}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  matchConditions:
  - name: resources-changed
    expression: object.?spec.?resources != oldObject.?spec.?resources
- name: crds.kubectl-machines.dev
  clientConfig:
    service: {namespace: kubectl-machines, name: kubectl-machines-webhook, path: /crds}
  rules:
  - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [CREATE, UPDATE]}
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  objectSelector:
    matchExpressions:
    - {key: kubectl-machines.dev/bound, operator: DoesNotExist}
  matchConditions:
  - name: names-changed
    expression: request.operation == 'CREATE' || object.spec.names != oldObject.spec.names
