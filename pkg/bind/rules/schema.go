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
	crd := &CRD{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: schema.Spec.Names.Plural + "." + schema.Spec.Group, Annotations: approvalOf(schema)},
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
	return crd
}

// SchemaOf returns the schema for a CRD, named after its content.
func SchemaOf(crd *CRD) (*kcp.Schema, error) {
	spec := crd.Spec
	spec.Conversion = spec.Conversion.DeepCopy()
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&spec)
	if webhook := spec.Conversion.Webhook; webhook != nil && webhook.ClientConfig != nil && webhook.ClientConfig.Service != nil {
		service := webhook.ClientConfig.Service
		return nil, fmt.Errorf("its conversion webhook is the Service %s/%s, and a schema can only name a URL", service.Namespace, service.Name)
	}
	if spec.PreserveUnknownFields {
		return nil, errors.New("it has spec.preserveUnknownFields, which a new CRD cannot have")
	}
	schema := &kcp.Schema{
		ObjectMeta: metav1.ObjectMeta{Annotations: approvalOf(crd)},
		Spec:       kcp.SchemaSpec{Group: spec.Group, Names: spec.Names, Scope: spec.Scope, Conversion: spec.Conversion},
	}
	for _, version := range spec.Versions {
		schema.Spec.Versions = append(schema.Spec.Versions, kcp.Version{
			Name:                     version.Name,
			Served:                   &version.Served,
			Storage:                  version.Storage,
			Deprecated:               version.Deprecated,
			DeprecationWarning:       version.DeprecationWarning,
			Schema:                   openAPI(version),
			Subresources:             version.Subresources,
			AdditionalPrinterColumns: version.AdditionalPrinterColumns,
			SelectableFields:         version.SelectableFields,
		})
	}
	schema.Name = ContentName("v", schema)
	return schema, nil
}

func openAPI(version apiextensionsv1.CustomResourceDefinitionVersion) *apiextensionsv1.JSONSchemaProps {
	return ptr.Deref(version.Schema, apiextensionsv1.CustomResourceValidation{}).OpenAPIV3Schema
}

func approvalOf(object metav1.Object) map[string]string {
	if approval := object.GetAnnotations()[Approval]; approval != "" {
		return map[string]string{Approval: approval}
	}
	return nil
}

// ContentName returns a name that only schemas for the same CRD share.
func ContentName(letter string, schema *kcp.Schema) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(CRDOf(schema).Spec) // It holds only what JSON gave it.
	hash.Write([]byte(schema.Annotations[Approval]))
	return fmt.Sprintf("%s%x%s", letter, hash.Sum(nil)[:6], schema.Spec.Suffix())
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
