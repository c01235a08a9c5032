// Package rules holds the pure rules of binding, which the plugin and the webhook share.
package rules

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
)

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// Approval is the annotation that a CRD of a protected group needs. It is copied, never invented.
const Approval = apiextensionsv1.KubeAPIApprovedAnnotation

// CRDOf returns the CRD that a schema stands for, with the server's defaults.
func CRDOf(schema *kcp.Schema) *CRD {
	extras, _ := ExtrasOf(schema) // A schema is validated before its CRD is written.
	crd := &CRD{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{
			Name: schema.Spec.Names.Plural + "." + schema.Spec.Group, Labels: extras.Labels, Annotations: extras.Annotations,
		},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: schema.Spec.Group, Names: schema.Spec.Names, Scope: schema.Spec.Scope, Conversion: schema.Spec.Conversion.DeepCopy(),
		},
	}
	for _, version := range schema.Spec.Versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name:                     version.Name,
			Served:                   ptr.Deref(version.Served, true),
			Storage:                  version.Storage,
			Deprecated:               version.Deprecated,
			DeprecationWarning:       version.DeprecationWarning,
			Schema:                   &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: version.Schema},
			Subresources:             version.Subresources,
			AdditionalPrinterColumns: version.AdditionalPrinterColumns,
			SelectableFields:         version.SelectableFields,
		})
	}
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&crd.Spec)
	if webhook := crd.Spec.Conversion.Webhook; webhook != nil && webhook.ClientConfig == nil && extras.Service != nil {
		apiextensionsv1.SetDefaults_ServiceReference(extras.Service)
		webhook.ClientConfig = &apiextensionsv1.WebhookClientConfig{Service: extras.Service, CABundle: extras.CABundle}
	}
	setJSON(&crd.ObjectMeta, PublishedAnnotation, KeysOf(crd))
	copyApproval(&crd.ObjectMeta, schema)
	return crd
}

// SchemaOf returns the schema for a CRD, named after its content.
func SchemaOf(crd *CRD) (*kcp.Schema, error) {
	spec := crd.Spec
	spec.Conversion = spec.Conversion.DeepCopy()
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&spec)
	if spec.PreserveUnknownFields {
		return nil, errors.New("it has spec.preserveUnknownFields, which a new CRD cannot have")
	}
	extras := Extras{Labels: publishable(crd.Labels), Annotations: publishable(crd.Annotations)}
	if webhook := spec.Conversion.Webhook; webhook != nil && webhook.ClientConfig != nil {
		config := webhook.ClientConfig
		// Each cluster gets a CA of its own. Kubebuilder's placeholder for it is a newline.
		if InjectsCA(crd) || len(bytes.TrimSpace(config.CABundle)) == 0 {
			config.CABundle = nil
		}
		if config.Service != nil && config.URL == nil {
			extras.Service, extras.CABundle, webhook.ClientConfig = config.Service, config.CABundle, nil
		}
	}
	schema := &kcp.Schema{
		Spec: kcp.SchemaSpec{Group: spec.Group, Names: spec.Names, Scope: spec.Scope, Conversion: spec.Conversion},
	}
	setJSON(&schema.ObjectMeta, ExtrasAnnotation, extras)
	copyApproval(&schema.ObjectMeta, crd)
	for _, version := range spec.Versions {
		schema.Spec.Versions = append(schema.Spec.Versions, kcp.Version{
			Name:                     version.Name,
			Served:                   &version.Served,
			Storage:                  version.Storage,
			Deprecated:               version.Deprecated,
			DeprecationWarning:       version.DeprecationWarning,
			Schema:                   OpenAPI(version),
			Subresources:             version.Subresources,
			AdditionalPrinterColumns: version.AdditionalPrinterColumns,
			SelectableFields:         version.SelectableFields,
		})
	}
	schema.Name = ContentName(OwnSchema, schema)
	return schema, nil
}

func copyApproval(to *metav1.ObjectMeta, from metav1.Object) {
	if approval := from.GetAnnotations()[Approval]; approval != "" {
		metav1.SetMetaDataAnnotation(to, Approval, approval)
	}
}

// The first letters of the names that the plugin gives to schemas.
const (
	OwnSchema      = "v"
	MirroredSchema = "m"
)

// ContentName returns a name that only schemas for the same CRD share.
// A CRD with no labels or annotations has the name that the first release gave it.
func ContentName(letter string, schema *kcp.Schema) string {
	crd, hash := CRDOf(schema), sha256.New()
	_ = json.NewEncoder(hash).Encode(crd.Spec) // It holds only what JSON gave it.
	hash.Write([]byte(schema.Annotations[Approval]))
	if crd.Annotations[PublishedAnnotation] != "" {
		_ = json.NewEncoder(hash).Encode(Extras{Labels: crd.Labels, Annotations: crd.Annotations})
	}
	return fmt.Sprintf("%s%x%s", letter, hash.Sum(nil)[:6], schema.Spec.Suffix())
}

// HasContent reports whether a name is one that the plugin gives to this schema.
func HasContent(name string, schema *kcp.Schema) bool {
	bare := ContentName("", schema)
	return name == OwnSchema+bare || name == MirroredSchema+bare
}

// Same reports whether two values are the same on the wire.
func Same[T any](a, b T) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// LocalExport returns the name that a binding's export has in the binding's cluster: its own, or
// that of its mirror.
func LocalExport(ref kcp.ExportRef) string {
	if ref.Path == "" {
		return ref.Name
	}
	return ref.Name + ".from." + strings.ReplaceAll(ref.Path, ":", ".")
}
