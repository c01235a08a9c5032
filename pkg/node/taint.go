package node

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// find returns the Node with exactly that name or address, or nil.
func find(nodes []*corev1.Node, nameOrAddress string) (*corev1.Node, error) {
	wanted := strings.ToLower(nameOrAddress)
	var found *corev1.Node
	var names []string
	for _, node := range nodes {
		if node.Name == wanted {
			return node, nil
		}
		if hasAddress(node, wanted) {
			found, names = node, append(names, node.Name)
		}
	}
	if len(names) > 1 {
		return nil, plan.Failf("Ambiguous", "%s have the address %s", plan.Listed(names, " and "), wanted).Thenf("give the Node's name")
	}
	return found, nil
}

func noSuchNode(name string) error {
	return plan.Failf("NotFound", "no Node has the name or address %q", name).Thenf("see `kubectl get nodes -o wide`")
}

// Taint plans to set and remove taints. One that ends in a dash is removed, if it is there.
func Taint(ctx context.Context, client *kube.Client, name string, changes []string) (*plan.Plan, error) {
	var add, remove []corev1.Taint
	for _, change := range changes {
		text, removed := strings.CutSuffix(change, "-")
		taint, err := clusterfile.ParseTaint(text)
		if err != nil || !removed && taint.Effect == "" {
			return nil, plan.Failf("Usage", "%q is not KEY[=VALUE]:EFFECT or KEY[:EFFECT]-", change).Thenf("use the effect NoSchedule, PreferNoSchedule or NoExecute")
		}
		if removed {
			remove = append(remove, taint)
		} else {
			add = append(add, taint)
		}
	}
	nodes, err := client.Nodes().List(ctx, "", "")
	if err != nil {
		return nil, err
	}
	node, err := find(nodes, name)
	if err != nil {
		return nil, err
	} else if node == nil {
		return nil, noSuchNode(name)
	}
	p, task := &plan.Plan{}, &plan.Task{Step: plan.Step{Target: nodeTarget(node.Name), Action: plan.Update, Detail: "taints " + strings.Join(changes, " ")}}
	edit := func(api kube.API[corev1.Node]) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := api.Edit(ctx, node, func(node *corev1.Node) (*kube.Patch, error) { return taintPatch(node, add, remove), nil })
			return err
		}
	}
	if !taintPatch(node, add, remove).Empty() {
		task.Check, task.Do = edit(client.Nodes().DryRun()), edit(client.Nodes())
	}
	if task.Do != nil && slices.ContainsFunc(add, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }) {
		p.Warn("NoExecute evicts the pods that do not tolerate it, whatever their budgets say")
	}
	p.Add("Taint", task)
	return p, nil
}
