package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// appliedAnnotation lists the labels and taints that came from the file, so that only those are ever removed.
const appliedAnnotation = "kubectl-machines.dev/applied"

type applied struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

func controlPlaneTaint() corev1.Taint {
	return corev1.Taint{Key: kubeadm.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
}

func (h *Host) wantedTaints() []corev1.Taint {
	taints := clusterfile.Taints(h.Taints)
	if h.Is(clusterfile.ControlPlane) && !h.Is(clusterfile.Worker) {
		return withTaints(taints, []corev1.Taint{controlPlaneTaint()}, nil)
	}
	return taints
}

// withTaints keeps the order of those that stay. A taint to remove that has no effect matches any.
func withTaints(taints, add, remove []corev1.Taint) []corev1.Taint {
	taints = slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(add, func(added corev1.Taint) bool { return added.MatchTaint(&taint) }) &&
			slices.ContainsFunc(remove, func(gone corev1.Taint) bool {
				return gone.MatchTaint(&taint) || gone.Effect == "" && gone.Key == taint.Key
			})
	})
	for _, added := range add {
		if i := slices.IndexFunc(taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&added) }); i >= 0 {
			taints[i].Value = added.Value
		} else {
			taints = append(taints, added)
		}
	}
	return taints
}

// taintPatch is pinned, since taints are one list that controllers write too.
func taintPatch(node *corev1.Node, add, remove []corev1.Taint) *kube.Patch {
	patch := kube.NewPatch(node).Pin()
	if taints := withTaints(node.Spec.Taints, add, remove); !slices.Equal(taints, node.Spec.Taints) {
		patch.Set(taints, "spec", "taints")
	}
	return patch
}

func (h *Host) marks(node *corev1.Node) (*kube.Patch, error) {
	var old applied
	_ = json.Unmarshal([]byte(node.Annotations[appliedAnnotation]), &old) // Without it, nothing is ours to remove.
	stale, labels := clusterfile.Taints(old.Taints), h.Labels
	if h.Is(clusterfile.ControlPlane) && h.Is(clusterfile.Worker) {
		stale, old.Labels = append(stale, controlPlaneTaint()), append(old.Labels, corev1.LabelNodeExcludeBalancers)
	}
	patch := taintPatch(node, h.wantedTaints(), stale)
	for _, key := range slices.Compact(slices.Sorted(slices.Values(old.Labels))) {
		if _, stays := labels[key]; !stays {
			patch.Label(key, "")
		}
	}
	for key, value := range labels {
		patch.SetLabel(key, value)
	}
	if h.Is(clusterfile.ControlPlane) {
		patch.SetLabel(kubeadm.ControlPlaneRole, node.Labels[kubeadm.ControlPlaneRole])
	}
	var now []byte
	if len(labels)+len(h.Taints) > 0 {
		now, _ = json.Marshal(applied{slices.Sorted(maps.Keys(labels)), h.Taints})
	}
	return patch.Annotate(appliedAnnotation, string(now)), nil
}

// PlanMarks has labels and taints follow the file.
func (f *Fleet) PlanMarks(steps Steps) {
	var tasks []*plan.Task
	for _, h := range f.Hosts {
		needed := h.Joins() && (len(h.Labels)+len(h.Taints) > 0 || h.Is(clusterfile.ControlPlane) && h.Is(clusterfile.Worker))
		if h.State == Joined && h.Node != nil {
			patch, _ := h.marks(h.Node)
			needed = !patch.Empty()
		}
		if !needed || len(h.Problems) > 0 {
			continue
		}
		tasks = append(tasks, &plan.Task{
			Step: plan.Step{Target: nodeTarget(h.NodeName()), Action: plan.Update, Detail: "labels and taints as in the file"}, Needs: Present(steps[h]),
			Do: func(ctx context.Context) error {
				node, err := f.AwaitNode(ctx, h.NodeName(), unregistered)
				if err == nil {
					_, err = f.Client.Nodes().Edit(ctx, node, h.marks)
				}
				return err
			},
		})
	}
	f.Plan.Add("Label and taint", tasks...)
}
