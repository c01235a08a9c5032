package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Manager is a tool that would undo a change to an object.
type Manager struct {
	// Name is the tool and its unit of work, such as "Flux Kustomization flux-system/apps".
	Name string
	// Suspend says how to stop it for a while.
	Suspend string
}

// Managers finds out whether Flux, Argo CD or Helm is active for objects. It lists each tool's
// resources at most once, and is not safe for concurrent use.
type Managers struct {
	client *Client
	listed map[string]listing
}

type listing struct {
	objects []*Object
	err     error
}

// Managers returns a finder with nothing listed yet.
func (c *Client) Managers() *Managers {
	return &Managers{client: c, listed: map[string]listing{}}
}

// Active returns the tool that manages the object, or nil. A tool that left its mark but is not
// found in this cluster counts as active, because Flux and Argo CD often run in another.
func (m *Managers) Active(ctx context.Context, object metav1.Object) (*Manager, error) {
	if metav1.GetControllerOfNoCopy(object) != nil {
		return nil, nil // A controller made it, and copied the marks from its owner.
	}
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	const kustomize, helm = "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"
	switch {
	case labels[kustomize+"/name"] != "":
		if labels[kustomize+"/reconcile"] == "disabled" || annotations[kustomize+"/reconcile"] == "disabled" {
			return nil, nil
		}
		return m.flux(ctx, schema.GroupKind{Group: kustomize, Kind: "Kustomization"}, labels, "v1", "v1beta2")
	case labels[helm+"/name"] != "":
		return m.flux(ctx, schema.GroupKind{Group: helm, Kind: "HelmRelease"}, labels, "v2", "v2beta2", "v2beta1")
	case annotations["argocd.argoproj.io/tracking-id"] != "":
		app, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
		return m.argo(ctx, app, true)
	case labels["argocd.argoproj.io/instance"] != "":
		return m.argo(ctx, labels["argocd.argoproj.io/instance"], true)
	case annotations["meta.helm.sh/release-name"] != "" || labels["app.kubernetes.io/managed-by"] == "Helm":
		return &Manager{
			Name:    strings.TrimSpace("Helm release " + annotations["meta.helm.sh/release-name"]),
			Suspend: "hold back `helm upgrade`",
		}, nil
	case labels["app.kubernetes.io/instance"] != "":
		// Argo CD's default mark before 3.0, but many other tools set it too.
		return m.argo(ctx, labels["app.kubernetes.io/instance"], false)
	default:
		return nil, nil
	}
}

// Refuse returns a problem if a tool manages the object.
func (m *Managers) Refuse(ctx context.Context, object metav1.Object, target plan.Target) error {
	manager, err := m.Active(ctx, object)
	if manager == nil {
		return err
	}
	return plan.Skipf(reason.Managed, "%s would change %s back", manager.Name, target).
		Thenf("change it in that tool's source, or %s and take it out of the source without pruning; if that is done, add --assume-suspended", manager.Suspend)
}

func (m *Managers) flux(ctx context.Context, kind schema.GroupKind, labels map[string]string, versions ...string) (*Manager, error) {
	namespace, name := labels[kind.Group+"/namespace"], labels[kind.Group+"/name"]
	unit, err := m.find(ctx, kind, versions, namespace, name)
	if err != nil || (unit != nil && flag(unit, false, "spec", "suspend")) {
		return nil, err
	}
	return &Manager{
		Name:    fmt.Sprintf("Flux %s %s/%s", kind.Kind, namespace, name),
		Suspend: fmt.Sprintf("run `flux suspend %s %s -n %s`", strings.ToLower(kind.Kind), name, namespace),
	}, nil
}

func (m *Managers) argo(ctx context.Context, mark string, certain bool) (*Manager, error) {
	// An application outside Argo CD's own namespace is written NAMESPACE_NAME.
	namespace, name, found := strings.Cut(mark, "_")
	if !found {
		namespace, name = "", mark
	}
	app, err := m.find(ctx, schema.GroupKind{Group: "argoproj.io", Kind: "Application"}, []string{"v1alpha1"}, namespace, name)
	if err != nil || (app == nil && !certain) || (app != nil && !syncsItself(app)) {
		return nil, err
	}
	return &Manager{
		Name:    "Argo CD Application " + name,
		Suspend: fmt.Sprintf("run `argocd app set %s --sync-policy none`", shellescape.Quote(name)),
	}, nil
}

func syncsItself(app *Object) bool {
	automated, _, _ := unstructured.NestedFieldNoCopy(app.Object, "spec", "syncPolicy", "automated")
	return automated != nil && flag(app, true, "spec", "syncPolicy", "automated", "enabled") &&
		app.GetAnnotations()["argocd.argoproj.io/skip-reconcile"] != "true"
}

func flag(object *Object, fallback bool, path ...string) bool {
	if value, found, _ := unstructured.NestedBool(object.Object, path...); found {
		return value
	}
	return fallback
}

// find returns the named object in the first version that is served. An empty namespace is any.
func (m *Managers) find(ctx context.Context, kind schema.GroupKind, versions []string, namespace, name string) (*Object, error) {
	all, known := m.listed[kind.Kind]
	if !known {
		all.objects, all.err = m.list(ctx, kind, versions)
		m.listed[kind.Kind] = all
	}
	i := slices.IndexFunc(all.objects, func(o *Object) bool {
		return o.GetName() == name && (namespace == "" || o.GetNamespace() == namespace)
	})
	if i < 0 {
		return nil, all.err
	}
	return all.objects[i], nil
}

func (m *Managers) list(ctx context.Context, kind schema.GroupKind, versions []string) ([]*Object, error) {
	for _, version := range versions {
		api := For[Object](m.client, kind.WithVersion(version), strings.ToLower(kind.Kind)+"s")
		served, err := api.Served(ctx)
		if err != nil {
			return nil, err
		}
		if served {
			return api.List(ctx, "", "")
		}
	}
	return nil, nil
}
