package rules

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
)

const (
	// ExtrasAnnotation on a schema holds its Extras, as JSON.
	ExtrasAnnotation = prefix + "crd"
	// PublishedAnnotation on a CRD holds the Keys that came from its schema, as JSON.
	// A later schema that lacks one of them removes it, and leaves the user's own alone.
	PublishedAnnotation = prefix + "published"

	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// Extras are the parts of a CRD for which kcp's schema has no field. They travel in an annotation,
// which any installed definition of APIResourceSchema stores.
type Extras struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Service and CABundle are those of the conversion webhook.
	Service  *apiextensionsv1.ServiceReference `json:"service,omitempty"`
	CABundle []byte                            `json:"caBundle,omitempty"`
}

// ExtrasOf reads a schema's extras.
func ExtrasOf(schema *kcp.Schema) (Extras, error) {
	var extras Extras
	text, found := schema.Annotations[ExtrasAnnotation]
	if !found {
		return extras, nil
	}
	if err := json.Unmarshal([]byte(text), &extras); err != nil {
		return Extras{}, err
	}
	extras.Labels, extras.Annotations = publishable(extras.Labels), publishable(extras.Annotations)
	return extras, nil
}

// publishable leaves out what describes one installation of a CRD, and the approval, which a schema has itself.
func publishable(entries map[string]string) map[string]string {
	kept := maps.Clone(entries)
	maps.DeleteFunc(kept, func(key, value string) bool {
		return strings.HasPrefix(key, prefix) || key == lastApplied || key == Approval || isInstallersMark(key, value)
	})
	return kept
}

// isInstallersMark reports whether a label or annotation says which tool has installed an object.
// In another cluster, that tool would take the CRD for its own, and might prune it with all its objects.
func isInstallersMark(key, value string) bool {
	switch key {
	case "app.kubernetes.io/managed-by":
		return value == "Helm"
	case "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
		"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
		"argocd.argoproj.io/instance", "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id",
		"applyset.kubernetes.io/part-of", "config.k8s.io/owning-inventory":
		return true
	}
	domain, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{"meta.helm.sh", "kapp.k14s.io", "objectset.rio.cattle.io"}, domain)
}

// InstallersMarks returns the keys that are not published because they name the tool that installed the CRD.
func InstallersMarks(crd *CRD) []string {
	var keys []string
	for _, entries := range []map[string]string{crd.Labels, crd.Annotations} {
		for key, value := range entries {
			if isInstallersMark(key, value) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// Keys name some of an object's labels and annotations.
type Keys struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// KeysOf returns all keys of an object.
func KeysOf(object metav1.Object) Keys {
	return Keys{slices.Sorted(maps.Keys(object.GetLabels())), slices.Sorted(maps.Keys(object.GetAnnotations()))}
}

// Published returns the keys that a CRD has from its schema.
func Published(crd *CRD) Keys {
	var keys Keys
	_ = json.Unmarshal([]byte(crd.Annotations[PublishedAnnotation]), &keys) // Without a record, none are ours.
	return keys
}

// With returns the keys of both.
func (k Keys) With(other Keys) Keys {
	return Keys{slices.Concat(k.Labels, other.Labels), slices.Concat(k.Annotations, other.Annotations)}
}

// Split divides an object's labels and annotations into those with these keys, and the rest.
func (k Keys) Split(object metav1.Object) (named, rest metav1.ObjectMeta) {
	named.Name, rest.Name, rest.OwnerReferences = object.GetName(), object.GetName(), object.GetOwnerReferences()
	named.Labels, rest.Labels = split(object.GetLabels(), k.Labels)
	named.Annotations, rest.Annotations = split(object.GetAnnotations(), k.Annotations)
	return named, rest
}

func split(entries map[string]string, keys []string) (named, rest map[string]string) {
	named, rest = map[string]string{}, map[string]string{}
	for key, value := range entries {
		if slices.Contains(keys, key) {
			named[key] = value
		} else {
			rest[key] = value
		}
	}
	return named, rest
}

// InjectsCA reports whether a CRD asks cert-manager or OpenShift to fill in its webhook's CA.
func InjectsCA(crd *CRD) bool {
	for _, key := range []string{
		"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret",
		"cert-manager.io/inject-apiserver-ca", "service.beta.openshift.io/inject-cabundle",
	} {
		if value := crd.Annotations[key]; value != "" && value != "false" {
			return true
		}
	}
	return false
}

// setJSON sets an annotation to a value's JSON, unless that is empty.
func setJSON[T any](meta *metav1.ObjectMeta, key string, value T) {
	encoded, _ := json.Marshal(value) // It holds only what JSON gave it.
	if string(encoded) != "{}" {
		metav1.SetMetaDataAnnotation(meta, key, string(encoded))
	}
}
