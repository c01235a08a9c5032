package addons

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

const upgraderNamespace = "system-upgrade"

func upgrader() addon {
	return addon{
		name: upgraderName, images: []string{upgraderName},
		main:   containerRef{"Deployment", upgraderName, upgraderName},
		render: renderUpgrader, stranded: strandedByUpgrader,
	}
}

// renderUpgrader does what upstream's release build does: its tagged files lack the namespace, and name an old image.
func renderUpgrader(ctx context.Context, j *job) (bundle.Objects, error) {
	objects, err := j.manifests(ctx, j.settings.Upgrader.Release, 0, 1, 2, 3)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if slices.Contains([]string{"Role", "RoleBinding"}, object.GetKind()) {
			object.SetNamespace(upgraderNamespace)
		}
		subjects, _ := object.Object["subjects"].([]any)
		for _, subject := range subjects {
			if fields, _ := subject.(map[string]any); fields["kind"] == "ServiceAccount" {
				fields["namespace"] = upgraderNamespace
			}
		}
	}
	return objects, j.unexpected(editPod(objects, "Deployment", upgraderName, upgraderName, func(_ *corev1.PodSpec, container *corev1.Container) {
		container.Image = container.Image[:strings.LastIndex(container.Image, ":")+1] + j.record.Version
	}))
}

func strandedByUpgrader(ctx context.Context, j *job) ([]string, error) {
	api := j.client.Objects(schema.FromAPIVersionAndKind("upgrade.cattle.io/v1", "Plan"))
	if served, err := api.Served(ctx); !served {
		return nil, err
	}
	var names []string
	err := api.Each(ctx, "", "", func(object *kube.Object, _ []byte) { names = append(names, object.GetName()) })
	return strands(names, "these Plans, which stay and are no longer run"), err
}
