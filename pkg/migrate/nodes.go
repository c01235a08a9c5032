package migrate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// node is a Node that belongs to a Machine.
type node struct {
	Name string
	raw  stored
}

func (n node) typed() *corev1.Node {
	typed, _ := kube.Decode[corev1.Node](n.raw) // It was decoded when it was listed.
	return typed
}

// findNodes lists the Nodes once and gives each move its own. A Node that only shares a
// Machine's name belongs to nobody.
func (m *migration) findNodes(ctx context.Context, moves []*move) error {
	byUID, byNodeRef := map[types.UID]*move{}, map[string]*move{}
	for _, mv := range moves {
		byUID[mv.legacyUID] = mv
		if successor := mv.successor.object(); successor != nil {
			byUID[successor.GetUID()], byNodeRef[nodeRef(successor)] = mv, mv
		}
		if legacy := mv.old.object(); legacy != nil {
			byNodeRef[nodeRef(legacy)] = mv
		}
	}
	return m.client.Nodes().Each(ctx, "", "", func(listed *corev1.Node, raw []byte) {
		label := types.UID(listed.Labels[machine.OwnedByLabel])
		owner := byUID[label]
		if label == "" {
			owner = byNodeRef[listed.Name]
		}
		for _, ref := range listed.OwnerReferences {
			if byUID[ref.UID] != nil {
				owner = byUID[ref.UID]
			}
		}
		if owner != nil {
			// Items of a built-in kind come without their kind, which the backup needs.
			owner.nodes = append(owner.nodes, node{Name: listed.Name, raw: slices.Concat([]byte(`{"apiVersion":"v1","kind":"Node",`), raw[1:])})
		}
	})
}

func (mv *move) handOverNodes(ctx context.Context, successor *kube.Object) error {
	for _, n := range mv.nodes {
		// The Node's metadata is guarded by value, since its heartbeats keep changing its version.
		_, err := mv.client.Nodes().Edit(ctx, n.typed(), func(node *corev1.Node) (*kube.Patch, error) {
			patch := kube.NewPatch(node).Label(machine.OwnedByLabel, string(successor.GetUID()))
			kept := slices.DeleteFunc(slices.Clone(node.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == mv.legacyUID })
			if len(kept) < len(node.OwnerReferences) {
				patch.Expect(node.OwnerReferences, "metadata", "ownerReferences").Set(kept, "metadata", "ownerReferences")
			}
			return patch, nil
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
