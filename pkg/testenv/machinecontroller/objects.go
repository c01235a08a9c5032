// Package machinecontroller stands in for machine-controller: its CRDs and old objects, its
// webhook and its deployment controller. It is written from upstream's observed behaviour, and
// shares no code with the plugin, so that the two can disagree.
package machinecontroller

import (
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// Token is the Hetzner token in TokenSecret.
const Token = "token-of-the-test-project"

// Kind returns a kind of the current API.
func Kind(kind string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "cluster.k8s.io", Version: "v1alpha1", Kind: kind}
}

// LegacyKind returns the kind of legacy Machines.
func LegacyKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "machine.k8s.io", Version: "v1alpha1", Kind: "Machine"}
}

func crd(kind schema.GroupVersionKind, scope, shortNames, subresources string) *apiserver.Object {
	return apiserver.Parse(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[2]s
  scope: %[4]s
  names: {kind: %[3]s, plural: %[1]s, shortNames: [%[5]s]}
  versions:
  - {name: v1alpha1, served: true, storage: true, subresources: {%[6]s},
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
		strings.ToLower(kind.Kind)+"s", kind.Group, kind.Kind, scope, shortNames, subresources)
}

// LegacyCRD returns the CRD that the old controller created from code.
func LegacyCRD() *apiserver.Object { return crd(LegacyKind(), "Cluster", "", "") }

// CRDs returns upstream's own CRDs if TESTDATA_DIR is set, and else ones of the same shape.
func CRDs() ([]*apiserver.Object, error) {
	dir := apiserver.DataDir()
	if dir == "" {
		return []*apiserver.Object{
			crd(Kind("Machine"), "Namespaced", "ma", ""),
			crd(Kind("MachineSet"), "Namespaced", "ms", "status: {}"),
			crd(Kind("MachineDeployment"), "Namespaced", "md", "status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}"),
		}, nil
	}
	return apiserver.ParseFile(filepath.Join(dir, "migrate", "crds", "machine-controller-crds.yaml"))
}

// TokenSecret returns the Secret that the objects here refer to.
func TokenSecret() *apiserver.Object {
	return apiserver.Parse(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: hetzner}, stringData: {token: %s}}`, Token)
}

const provider = `{cloudProvider: hetzner, operatingSystem: ubuntu, operatingSystemSpec: {},
  cloudProviderSpec: {serverType: cx22, datacenter: nbg1-dc3, token: {secretKeyRef: {namespace: kube-system, name: hetzner, key: token}}}}`

// LegacyMachine returns a provisioned Hetzner Machine of the legacy API.
func LegacyMachine(name string) *apiserver.Object {
	return apiserver.Parse(`
apiVersion: machine.k8s.io/v1alpha1
kind: Machine
metadata: {name: %[1]s, finalizers: [machine-delete-finalizer]}
spec: {roles: [Node], versions: {kubelet: 1.34.3, containerRuntime: {name: docker}}, providerConfig: %[2]s}
status: {nodeRef: {kind: Node, name: %[1]s}}`, name, provider)
}

// Node returns the Node of a legacy Machine that has been created.
func Node(legacy *apiserver.Object, address string) *apiserver.Object {
	node := apiserver.Parse(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {addresses: [{type: ExternalIP, address: %s}]}}`, legacy.GetName(), address)
	return OwnedBy(node, legacy)
}

// Machine returns a Machine with providerConfig and a datacenter.
func Machine(name string) *apiserver.Object {
	return apiserver.Parse(`
apiVersion: cluster.k8s.io/v1alpha1
kind: Machine
metadata: {namespace: kube-system, name: %[1]s}
spec: {metadata: {name: %[1]s}, versions: {kubelet: 1.34.3}, providerConfig: {value: %[2]s}}`, name, provider)
}

// Deployment returns a deployment of one machine, with providerConfig, a datacenter and a retired server type.
func Deployment(name string) *apiserver.Object {
	return apiserver.Parse(`
apiVersion: cluster.k8s.io/v1alpha1
kind: MachineDeployment
metadata: {namespace: kube-system, name: %[1]s}
spec:
  replicas: 1
  selector: {matchLabels: {pool: %[1]s}}
  template:
    metadata: {labels: {pool: %[1]s}}
    spec: {versions: {kubelet: 1.34.3}, providerConfig: {value: %[2]s}}`, name, provider)
}

// Set returns the set that the controller would make for a deployment that has been created.
func Set(deployment *apiserver.Object, hash string) *apiserver.Object {
	set := apiserver.Parse(`{metadata: {namespace: %s, name: %s-%s}}`, deployment.GetNamespace(), deployment.GetName(), hash)
	set.SetGroupVersionKind(Kind("MachineSet"))
	set.Object["spec"] = apiserver.Without(deployment.DeepCopy(), "spec.paused").Object["spec"]
	for _, labels := range []string{"metadata.labels", "spec.selector.matchLabels", "spec.template.metadata.labels"} {
		apiserver.With(set, labels, fmt.Sprintf(`{pool: %s, machine-template-hash: %q}`, deployment.GetName(), hash))
	}
	return OwnedBy(set, deployment)
}

// OwnedBy adds an owner that has been created, as the controller if it is the first.
func OwnedBy(object, owner *apiserver.Object) *apiserver.Object {
	ref := metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()}
	if len(object.GetOwnerReferences()) == 0 {
		ref.Controller = new(true)
	}
	object.SetOwnerReferences(append(object.GetOwnerReferences(), ref))
	return object
}
