package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// appliedAnnotation lists the labels and taints that came from the file, so that only those are ever removed.
const appliedAnnotation = "kubectl-machines.dev/applied"

type applied struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

func controlPlaneTaint() corev1.Taint {
	return corev1.Taint{Key: ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
}

func runsPodsBesideControlPlane(h clusterfile.Host) bool {
	return h.Is(clusterfile.ControlPlane) && h.Is(clusterfile.Worker)
}

// WantedTaints returns the taints that a host's Node should have: the file's, and that of a control plane that is no worker.
func WantedTaints(h clusterfile.Host) []corev1.Taint {
	taints := clusterfile.Taints(h.Taints)
	if h.Is(clusterfile.ControlPlane) && !h.Is(clusterfile.Worker) {
		return withTaints(taints, []corev1.Taint{controlPlaneTaint()}, nil)
	}
	return taints
}

// NeedsLabelsOrTaints reports whether a host's Node differs from the file. The Node is nil if it has yet to register.
func NeedsLabelsOrTaints(h clusterfile.Host, node *corev1.Node) bool {
	if node == nil {
		return len(h.Labels)+len(h.Taints) > 0 || runsPodsBesideControlPlane(h)
	}
	return !labelsAndTaints(h, node).Empty()
}

// ApplyLabelsAndTaints waits for a host's Node, and has its labels and taints follow the file.
func ApplyLabelsAndTaints(ctx context.Context, client *kube.Client, name string, h clusterfile.Host) error {
	if err := Await(ctx, client, name, Unregistered); err != nil {
		return err
	}
	return edit(ctx, client, name, func(node *corev1.Node) *kube.Patch { return labelsAndTaints(h, node) })
}

func labelsAndTaints(h clusterfile.Host, node *corev1.Node) *kube.Patch {
	var earlier applied
	_ = json.Unmarshal([]byte(node.Annotations[appliedAnnotation]), &earlier) // Without it, nothing is ours to remove.
	staleTaints := clusterfile.Taints(earlier.Taints)
	staleLabels := earlier.Labels
	if runsPodsBesideControlPlane(h) {
		staleTaints = append(staleTaints, controlPlaneTaint())
		staleLabels = append(staleLabels, corev1.LabelNodeExcludeBalancers)
	}

	patch := taintPatch(node, WantedTaints(h), staleTaints)
	for _, key := range slices.Compact(slices.Sorted(slices.Values(staleLabels))) {
		if _, stays := h.Labels[key]; !stays {
			patch.Label(key, "")
		}
	}
	for key, value := range h.Labels {
		patch.SetLabel(key, value)
	}
	if h.Is(clusterfile.ControlPlane) {
		patch.SetLabel(ControlPlaneRole, node.Labels[ControlPlaneRole])
	}
	var now []byte
	if len(h.Labels)+len(h.Taints) > 0 {
		now, _ = json.Marshal(applied{slices.Sorted(maps.Keys(h.Labels)), h.Taints}) // Plain structs always marshal.
	}
	return patch.Annotate(appliedAnnotation, string(now))
}
