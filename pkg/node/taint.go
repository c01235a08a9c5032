package node

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Taint plans to set and remove the taints of one Node. A change that ends in a dash removes a taint, if it is there.
func Taint(ctx context.Context, client *kube.Client, nameOrAddress string, changes []string) (*plan.Plan, error) {
	add, remove, err := parseTaintChanges(changes)
	if err != nil {
		return nil, err
	}
	nodes, err := ReadAll(ctx, client)
	if err != nil {
		return nil, err
	}
	node, err := nodes.Find(nameOrAddress)
	if err != nil {
		return nil, err
	}
	if node == nil {
		return nil, NotFound(nameOrAddress)
	}

	task := &plan.Task{Step: plan.Step{Target: Target(node.Name), Action: plan.Update, Detail: "taints " + strings.Join(changes, " ")}}
	p := &plan.Plan{}
	p.Add("Taint", task)
	if taintPatch(node, add, remove).Empty() {
		return p, nil
	}
	through := func(api kube.API[corev1.Node]) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := api.Edit(ctx, node, func(node *corev1.Node) (*kube.Patch, error) { return taintPatch(node, add, remove), nil })
			return err
		}
	}
	task.Check = through(client.Nodes().DryRun())
	task.Do = through(client.Nodes())
	if slices.ContainsFunc(add, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }) {
		p.Warn("NoExecute evicts the pods that do not tolerate it, whatever their PodDisruptionBudgets say")
	}
	return p, nil
}

func parseTaintChanges(changes []string) (add, remove []corev1.Taint, err error) {
	for _, change := range changes {
		text, removed := strings.CutSuffix(change, "-")
		taint, err := clusterfile.ParseTaint(text)
		switch {
		case err != nil || !removed && taint.Effect == "":
			return nil, nil, plan.Failf(reason.Usage, "%q is not KEY[=VALUE]:EFFECT or KEY[:EFFECT]-", change).
				Thenf("use the effect NoSchedule, PreferNoSchedule or NoExecute")
		case removed:
			remove = append(remove, taint)
		default:
			add = append(add, taint)
		}
	}
	return add, remove, nil
}

// RemoveTaint removes a Node's taints with that key.
func RemoveTaint(ctx context.Context, client *kube.Client, name, key string) error {
	remove := []corev1.Taint{{Key: key}}
	return edit(ctx, client, name, func(node *corev1.Node) *kube.Patch { return taintPatch(node, nil, remove) })
}

// taintPatch returns the patch that adds and removes taints.
// It holds only for this version of the Node, since taints are one list that controllers write too.
func taintPatch(node *corev1.Node, add, remove []corev1.Taint) *kube.Patch {
	patch := kube.NewPatch(node).Pin()
	taints := withTaints(node.Spec.Taints, add, remove)
	if !slices.Equal(taints, node.Spec.Taints) {
		patch.Set(taints, "spec", "taints")
	}
	return patch
}

// withTaints adds and removes taints, and keeps the order of those that stay. A taint to remove that has no effect matches any.
func withTaints(taints, add, remove []corev1.Taint) []corev1.Taint {
	taints = slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
		matches := func(other corev1.Taint) bool {
			return other.Key == taint.Key && (other.Effect == taint.Effect || other.Effect == "")
		}
		return slices.ContainsFunc(remove, matches) && !slices.ContainsFunc(add, matches)
	})
	for _, added := range add {
		i := slices.IndexFunc(taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&added) })
		if i >= 0 {
			taints[i].Value = added.Value
		} else {
			taints = append(taints, added)
		}
	}
	return taints
}
