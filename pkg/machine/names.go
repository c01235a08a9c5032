// Package machine holds what we know about machine-controller's objects, as pure functions.
// It works on unstructured objects, so that no field is lost for being unknown.
package machine

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// machine-controller's API.
const (
	Group       = "cluster.k8s.io"
	LegacyGroup = "machine.k8s.io"
	Version     = "v1alpha1"

	KindMachine    = "Machine"
	KindSet        = "MachineSet"
	KindDeployment = "MachineDeployment"

	// LegacyNamespace is where the cluster-scoped legacy Machines go.
	LegacyNamespace = "kube-system"
)

// The marks that machine-controller reads and writes.
const (
	// DeleteFinalizer makes the deletion of a Machine delete its server.
	DeleteFinalizer = "machine-delete-finalizer"
	// NodeFinalizer makes the deletion of a Machine delete its Node.
	NodeFinalizer = "machine-node-delete-finalizer"
	// OwnedByLabel is on a Node, and holds its Machine's UID.
	OwnedByLabel = "machine-controller/owned-by"
	// HoldAnnotation is a list of names. While it is not empty, the controller ignores the Machine.
	HoldAnnotation = "machine-controller.kubermatic.io/initializers"
	// BypassAnnotation asks admission to let one change of a Machine's spec through.
	BypassAnnotation = "kubermatic.io/bypass-no-spec-mutation-requirement"

	templateHashLabel = "machine-template-hash"
)

// LegacyFieldsAnnotation keeps, as JSON, the fields of a legacy Machine that have no counterpart.
const LegacyFieldsAnnotation = "kubectl-machines.dev/legacy-fields"

// Kind returns a kind of the current API.
func Kind(kind string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: Group, Version: Version, Kind: kind}
}

// LegacyKind returns the kind of legacy Machines.
func LegacyKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: LegacyGroup, Version: Version, Kind: KindMachine}
}

// KindOf returns the object's kind if it is one of machine-controller's, else the empty kind.
// Cluster API uses the same names in another group.
func KindOf(object map[string]any) schema.GroupVersionKind {
	root := node{value: object}
	apiVersion, kind := root.child("apiVersion").text(), root.child("kind").text()
	for _, known := range []schema.GroupVersionKind{Kind(KindMachine), Kind(KindSet), Kind(KindDeployment), LegacyKind()} {
		if strings.EqualFold(kind, known.Kind) && strings.EqualFold(apiVersion, known.GroupVersion().String()) {
			return known
		}
	}
	return schema.GroupVersionKind{}
}
