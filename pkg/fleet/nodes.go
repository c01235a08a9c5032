package fleet

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
)

// Nodes says for each Node, by name, why it takes no pods. The text is empty for one that does.
type Nodes map[string]string

// ReadNodes lists the Nodes, and also hands each to visit. It returns nil with an error.
func ReadNodes(ctx context.Context, client *kube.Client, visit func(*corev1.Node)) (Nodes, error) {
	nodes := Nodes{}
	err := client.EachNode(ctx, func(n *corev1.Node) {
		nodes[n.Name] = node.TakesNoPods(n)
		visit(n)
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}
