package bind

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/util/webhook"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// maxSchemaSize leaves room for metadata under etcd's 1.5 MiB, a limit that a dry run does not see.
const maxSchemaSize = 1_500_000

// validateSchema judges a schema as the API server would judge its CRD, with no server.
func validateSchema(ctx context.Context, schema *kcp.Schema) error {
	invalid := func(format string, args ...any) error {
		return plan.Failf(reason.APIResourceSchemaInvalid, "APIResourceSchema %s "+format, append([]any{schema.Name}, args...)...).
			Thenf("fix the schema or its CRD, and publish it again")
	}
	crd, group := rules.CRDOf(schema), schema.Spec.Group
	encoded, _ := json.Marshal(crd)
	_, extrasErr := rules.ExtrasOf(schema)
	switch {
	case extrasErr != nil:
		return invalid("has a broken annotation %s: %w", rules.ExtrasAnnotation, extrasErr)
	case namesAService(schema.Spec.Conversion):
		return invalid("has no field for a conversion webhook's Service; `kubectl machines bind publish` takes a CRD with one")
	case !strings.Contains(group, "."):
		return invalid("is in the group %q, and only kcp can serve a group that has no dot", group)
	case slices.Contains([]string{kcp.Group, "core.kcp.io", "kubectl-machines.dev"}, group):
		return invalid("is in the group %s, which the plugin itself relies on", group)
	case len(encoded) > maxSchemaSize:
		return invalid("takes %d kB as JSON, and etcd stores at most %d kB; leaving out descriptions may be enough", len(encoded)/1000, maxSchemaSize/1000)
	case len(schema.Spec.Versions) > 1 && schema.Spec.Conversion == nil:
		return invalid("has several versions and no conversion")
	}

	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	internal := &apiextensions.CustomResourceDefinition{}
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, internal, nil); err != nil {
		return invalid("is invalid: %w", err)
	}
	var causes []string
	faults := validation.ValidateCustomResourceDefinition(ctx, internal)
	// The server stores a CRD with a broken CA, and then never serves it.
	if config := rules.Webhook(crd); config != nil && len(bytes.TrimSpace(config.CABundle)) > 0 {
		path := field.NewPath("spec", "conversion", "webhook", "clientConfig", "caBundle")
		faults = append(faults, webhook.ValidateCABundle(path, config.CABundle)...)
	}
	for _, cause := range faults {
		if _, short := cause.BadValue.(string); !short {
			cause.BadValue = field.OmitValueType{} // It may be the whole schema.
		}
		causes = append(causes, cause.Error())
	}
	if len(causes) > 0 {
		return invalid("is invalid: %s", plan.Listed(causes, "; "))
	}
	return nil
}

func namesAService(conversion *apiextensionsv1.CustomResourceConversion) bool {
	config := rules.Webhook(&rules.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Conversion: conversion}})
	return config != nil && config.Service != nil
}
