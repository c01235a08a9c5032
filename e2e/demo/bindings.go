package main

import "context"

const crd = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: %[1]s, kind: %[2]s, shortNames: [%[3]s]}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
`

func (d *demo) bindings(ctx context.Context) {
	d.write("widgets.yaml", crd, "widgets", "Widget", "wg")
	d.write("gadgets.yaml", crd, "gadgets", "Gadget", "wg")
	d.say("A platform team publishes its CRDs, and a cluster binds them:")
	d.kubectl(ctx, 0, "machines bind publish widgets -f widgets.yaml --yes")
	d.kubectl(ctx, 0, "machines bind apiexport widgets --yes")
	d.say("Another export wants the same short name. kubectl apply would leave a broken CRD:")
	d.kubectl(ctx, 0, "machines bind publish gadgets -f gadgets.yaml --yes")
	d.kubectl(ctx, 1, "machines bind apiexport gadgets --yes")
}
