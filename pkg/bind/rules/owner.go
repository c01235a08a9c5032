package rules

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Our marks. An ownerReference would not do: deleting the binding would then delete the data.
const (
	prefix = "kubectl-machines.dev/"

	// BoundLabel is on every CRD that is or was bound.
	BoundLabel = prefix + "bound"
	// AdoptAnnotation on a binding tells the webhook that it may take over plain CRDs.
	AdoptAnnotation = prefix + "adopt"
	// MirrorAnnotation on a schema or export holds the PATH:EXPORT that it was copied from.
	MirrorAnnotation = prefix + "mirror-of"

	bindingAnnotation   = prefix + "binding"
	uidAnnotation       = prefix + "binding-uid"
	identityAnnotation  = prefix + "identity"
	takenFromAnnotation = prefix + "taken-from"

	// nobody is the earlier identity of a CRD that had none.
	nobody = "none"
)

// Owner is what a CRD says about who bound it. It is the zero value for a plain CRD.
type Owner struct {
	Binding  string
	UID      types.UID
	Identity string
	// TakenFrom is the identity that the CRD had before. It is empty if the binding created the CRD.
	TakenFrom string
}

// OwnerOf reads the marks of a CRD.
func OwnerOf(crd metav1.Object) Owner {
	marks := crd.GetAnnotations()
	return Owner{marks[bindingAnnotation], types.UID(marks[uidAnnotation]), marks[identityAnnotation], marks[takenFromAnnotation]}
}

// Annotations returns the marks. One that is empty has to be absent.
func (o Owner) Annotations() map[string]string {
	return map[string]string{bindingAnnotation: o.Binding, uidAnnotation: string(o.UID), identityAnnotation: o.Identity, takenFromAnnotation: o.TakenFrom}
}

// Succeeding returns the marks with which o takes over a CRD.
func (o Owner) Succeeding(earlier Owner) Owner {
	if o.TakenFrom = earlier.Identity; o.TakenFrom == "" {
		o.TakenFrom = nobody
	}
	return o
}

// Undone returns the marks that give back a CRD that was taken over.
func (o Owner) Undone() Owner {
	if o.TakenFrom == nobody {
		return Owner{}
	}
	return Owner{Identity: o.TakenFrom}
}
