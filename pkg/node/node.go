// Package node is the Node object: finding it, its readiness, its labels and taints, and cordoning and draining it.
package node

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ControlPlaneRole is the key of a control plane's label, and of its taint.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// List is a cluster's Nodes.
type List []*corev1.Node

// ReadAll lists the cluster's Nodes.
func ReadAll(ctx context.Context, client *kube.Client) (nodes List, err error) {
	err = client.EachNode(ctx, func(node *corev1.Node) { nodes = append(nodes, node) })
	return nodes, err
}

// Named returns the Node of exactly that name, or nil.
func (l List) Named(name string) *corev1.Node {
	for _, node := range l {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// Find returns the Node that a user means by a name or an address, or nil.
func (l List) Find(nameOrAddress string) (*corev1.Node, error) {
	wanted := strings.ToLower(nameOrAddress)
	if node := l.Named(wanted); node != nil {
		return node, nil
	}
	var names []string
	for _, node := range l {
		if HasAddress(node, wanted) {
			names = append(names, node.Name)
		}
	}
	if len(names) > 1 {
		return nil, plan.Failf(reason.Ambiguous, "%s have the address %s", plan.Listed(names, " and "), wanted).
			Thenf("give the Node's name")
	}
	if len(names) == 0 {
		return nil, nil
	}
	return l.Named(names[0]), nil
}

// NotFound is the error for a name or address that no Node has.
func NotFound(nameOrAddress string) error {
	return plan.Failf(reason.NotFound, "no Node has the name or address %q", nameOrAddress).Thenf("see `kubectl get nodes -o wide`")
}

// Target names a Node in a plan.
func Target(name string) plan.Target { return plan.Target{Kind: "Node", Name: name} }

// IsControlPlane reports whether the Node has kubeadm's label for a control plane.
func IsControlPlane(node *corev1.Node) bool {
	_, labelled := node.Labels[ControlPlaneRole]
	return labelled
}

// InternalIPs returns the addresses for the cluster's own traffic.
// What the kubelet was told comes first, since with a cloud controller the status gets them only later.
func InternalIPs(node *corev1.Node) (addresses []string) {
	if provided := node.Annotations["alpha.kubernetes.io/provided-node-ip"]; provided != "" {
		return strings.Split(provided, ",")
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	return addresses
}

// HasAddress reports whether the address, or DNS name, is one of the Node's.
func HasAddress(node *corev1.Node, address string) bool {
	matches := func(own corev1.NodeAddress) bool { return own.Type != corev1.NodeHostName && own.Address == address }
	return slices.Contains(InternalIPs(node), address) || slices.ContainsFunc(node.Status.Addresses, matches)
}

// Delete deletes that very Node, and not a later one of the same name.
func Delete(ctx context.Context, client *kube.Client, node *corev1.Node) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))}
	return kube.RetryTransient(ctx, func(ctx context.Context) error {
		if err := deleteNetworkPods(ctx, client, node.Name); err != nil {
			return err
		}
		return client.Nodes().Delete(ctx, node, options)
	})
}

// edit patches a Node as it is now. build may return nil for no change.
func edit(ctx context.Context, client *kube.Client, name string, build func(*corev1.Node) *kube.Patch) error {
	return kube.RetryTransient(ctx, func(ctx context.Context) error {
		node, err := client.Nodes().Get(ctx, "", name)
		if err != nil {
			return err
		}
		_, err = client.Nodes().Edit(ctx, node, func(node *corev1.Node) (*kube.Patch, error) { return build(node), nil })
		return err
	})
}
