package rules

import (
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Upgrade is what replacing a CRD's spec would mean for its objects.
type Upgrade struct {
	// Impossible are changes that the server never allows.
	Impossible []string
	// Breaking are changes that could hide or invalidate stored data.
	Breaking []string
	// Dropped are the versions that go although objects may be stored in them.
	Dropped []string
	// Unserved are the versions that clients can no longer use.
	Unserved []string
}

// Compare judges the change from a live CRD to the wanted one.
func Compare(live, wanted *CRD) Upgrade {
	var u Upgrade
	if live.Spec.Scope != wanted.Spec.Scope {
		u.Impossible = append(u.Impossible, fmt.Sprintf("the scope changes from %s to %s", live.Spec.Scope, wanted.Spec.Scope))
	}
	if live.Spec.Names.Kind != wanted.Spec.Names.Kind {
		u.Impossible = append(u.Impossible, fmt.Sprintf("the kind changes from %s to %s", live.Spec.Names.Kind, wanted.Spec.Names.Kind))
	}
	if live.Spec.PreserveUnknownFields {
		u.Breaking = append(u.Breaking, "spec.preserveUnknownFields is turned off")
	}
	if ServedVersion(wanted) == "" && ServedVersion(live) != "" {
		u.Breaking = append(u.Breaking, "no version is served any more")
	}
	for _, old := range live.Spec.Versions {
		stored := slices.Contains(live.Status.StoredVersions, old.Name)
		same, kept := VersionOf(wanted, old.Name)
		switch {
		case stored && !kept:
			u.Dropped = append(u.Dropped, old.Name)
			u.Breaking = append(u.Breaking, fmt.Sprintf("version %s is dropped, and objects may be stored in it", old.Name))
		case old.Served && !same.Served:
			u.Unserved = append(u.Unserved, old.Name)
		}
		if kept && (stored || same.Served || same.Storage) {
			u.Breaking = append(u.Breaking, breaking(old.Name+" ", openAPI(old), openAPI(same))...)
		}
		for _, other := range wanted.Spec.Versions {
			if stored && other.Name != old.Name && newlyRelabels(live, wanted, other) {
				u.Breaking = append(u.Breaking, breaking(old.Name+" as "+other.Name+" ", openAPI(old), openAPI(other))...)
			}
		}
	}
	return u
}

// newlyRelabels reports whether stored objects will, for the first time, pass through a version
// with no conversion. That prunes whatever its schema lacks.
func newlyRelabels(live, wanted *CRD, version apiextensionsv1.CustomResourceDefinitionVersion) bool {
	before, _ := VersionOf(live, version.Name)
	if ConvertsByWebhook(live) {
		before.Served, before.Storage = false, false
	}
	return !ConvertsByWebhook(wanted) && (version.Served && !before.Served || version.Storage && !before.Storage)
}

// ConvertsByWebhook reports whether the CRD has a conversion webhook.
func ConvertsByWebhook(crd *CRD) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// VersionOf returns a CRD's version by name.
func VersionOf(crd *CRD, name string) (apiextensionsv1.CustomResourceDefinitionVersion, bool) {
	for _, version := range crd.Spec.Versions {
		if version.Name == name {
			return version, true
		}
	}
	return apiextensionsv1.CustomResourceDefinitionVersion{}, false
}

// ServedVersion returns the storage version if it is served, else another that is, else "".
func ServedVersion(crd *CRD) string {
	served := ""
	for _, version := range crd.Spec.Versions {
		if version.Served && (served == "" || version.Storage) {
			served = version.Name
		}
	}
	return served
}
