package addons

import (
	"context"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// workload is what tells one add-on's Deployment, DaemonSet or StatefulSet from another's.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Spec struct {
				Containers []corev1.Container `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`

	ref ref
}

func (w *workload) target() plan.Target {
	return plan.Target{Group: "apps", Kind: w.ref.Kind, Namespace: w.Namespace, Name: w.Name}
}

// runs returns the tag with which the workload runs one of the images, from whichever registry.
func (w *workload) runs(images ...string) (tag string, found bool) {
	for _, container := range w.Spec.Template.Spec.Containers {
		if tag, found := tagOf(container.Image, images); found {
			return tag, true
		}
	}
	return "", false
}

// tagOf returns the tag of a reference, and whether it is to one of the images.
func tagOf(reference string, images []string) (tag string, found bool) {
	name, _, _ := strings.Cut("/"+reference, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}
	return tag, slices.ContainsFunc(images, func(image string) bool { return strings.HasSuffix(name, "/"+image) })
}

func (w *workload) env(name string) (corev1.EnvVar, bool) {
	for _, container := range w.Spec.Template.Spec.Containers {
		if i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
			return container.Env[i], true
		}
	}
	return corev1.EnvVar{}, false
}

func (r *run) listWorkloads(ctx context.Context) ([]*workload, error) {
	return r.workloads.Get(func() (all []*workload, err error) {
		for _, kind := range []string{"Deployment", "DaemonSet", "StatefulSet"} {
			err := kube.As[workload](r.client.Objects(appsv1.SchemeGroupVersion.WithKind(kind))).Each(ctx, "", "", func(w *workload, _ []byte) {
				w.ref, w.ManagedFields = ref{"apps/v1", kind, w.Namespace, w.Name}, nil
				all = append(all, w)
			})
			if err != nil {
				return nil, err
			}
		}
		return all, nil
	})
}

// running returns the workloads that run one of the images.
func (r *run) running(ctx context.Context, images ...string) ([]*workload, error) {
	all, err := r.listWorkloads(ctx)
	return slices.DeleteFunc(slices.Clone(all), func(w *workload) bool {
		_, runs := w.runs(images...)
		return !runs
	}), err
}

// refuseOthers refuses what another tool manages, a second copy, and an adoption that was not asked for.
func (j *job) refuseOthers(ctx context.Context) error {
	copies, err := j.running(ctx, j.images...)
	if err != nil {
		return err
	}
	for _, w := range copies {
		tag, _ := w.runs(j.images...)
		if running, err := version.ParseSemantic(tag); err == nil && j.pinned && version.MustParseSemantic(j.record.Version).LessThan(running) {
			return plan.Failf(reason.Downgrade, "%s runs %s, which is later than this plugin's %s", w.target(), tag, j.record.Version).
				Thenf("update the plugin, or name the release that you want with --set %s.version=TAG", j.name)
		}
		if j.name == csiName && (w.ref.Kind == "StatefulSet" || strings.HasPrefix(strings.TrimPrefix(tag, "v"), "1.")) {
			return plan.Failf(reason.UnsupportedUpgrade, "%s is version 1 of the CSI driver, and applying version 2 over it would break attached volumes", w.target()).
				Thenf("follow the driver's own guide from v1 to v2, which rewrites the VolumeAttachments, then install with --adopt")
		}
		if release := w.Annotations["meta.helm.sh/release-name"]; release != "" {
			uninstall := shellescape.QuoteCommand([]string{"helm", "uninstall", release, "-n", w.Annotations["meta.helm.sh/release-namespace"]})
			return plan.Failf(reason.HelmRelease, "%s belongs to the Helm release %s", w.target(), release).
				Thenf("go on with `helm upgrade`, or run `%s` and then install here; servers, volumes and load balancers stay", uninstall)
		}
		if !w.ref.in(j.record.Objects) && w.Labels[bundle.Label] != j.name && w.DeletionTimestamp == nil {
			return plan.Failf(reason.SecondCopy, "%s already runs %s", w.target(), j.name).
				Thenf("delete it with `kubectl delete %s %s -n %s`, then install with --adopt", strings.ToLower(w.ref.Kind), w.Name, w.Namespace)
		}
	}
	if !j.AssumeSuspended {
		if err := bundle.RefuseManaged(ctx, j.client, j.changes); err != nil {
			return err
		}
	}
	var foreign []string
	for _, change := range j.changes {
		// A namespace may be shared, and an object that the inventory lists was agreed to before.
		if change.Foreign() && change.Live.GetKind() != "Namespace" && (j.old == nil || !refOf(change.Live).in(j.old.Objects)) {
			foreign = append(foreign, kube.TargetOf(change.Live).String())
		}
	}
	if len(foreign) > 0 && !j.Adopt {
		return plan.Failf(reason.NotOurs, "someone else installed %s", plan.Listed(foreign, ", ")).
			Thenf("see what would change with `kubectl machines addons diff %s --adopt`, then add --adopt", j.name)
	}
	return nil
}
