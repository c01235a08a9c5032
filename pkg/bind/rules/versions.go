package rules

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// Version is one version of a CRD.
type Version = apiextensionsv1.CustomResourceDefinitionVersion

// VersionOf returns a CRD's version by name.
func VersionOf(crd *CRD, name string) (Version, bool) {
	for _, version := range crd.Spec.Versions {
		if version.Name == name {
			return version, true
		}
	}
	return Version{}, false
}

// StorageVersion returns the version in which objects are written.
func StorageVersion(crd *CRD) string {
	for _, version := range crd.Spec.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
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

// OpenAPI returns a version's schema, or nil.
func OpenAPI(version Version) *apiextensionsv1.JSONSchemaProps {
	return ptr.Deref(version.Schema, apiextensionsv1.CustomResourceValidation{}).OpenAPIV3Schema
}

// ConvertsByWebhook reports whether the CRD has a conversion webhook.
func ConvertsByWebhook(crd *CRD) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// Webhook returns the address and CA of a CRD's conversion webhook, or nil.
func Webhook(crd *CRD) *apiextensionsv1.WebhookClientConfig {
	if crd == nil || !ConvertsByWebhook(crd) || crd.Spec.Conversion.Webhook == nil {
		return nil
	}
	return crd.Spec.Conversion.Webhook.ClientConfig
}
