package rules_test

import (
	"encoding/json"
	"maps"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/randfill"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

// Filling by reflection also covers the fields that a later Kubernetes adds.
func TestCRDToSchemaToCRDLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		crd := &rules.CRD{}
		randfill.NewWithSeed(rapid.Int64().Draw(t, "seed")).NumElements(1, 3).Funcs(
			func(v *apiextensionsv1.CustomResourceValidation, _ randfill.Continue) {
				v.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{Description: rapid.String().Draw(t, "description")}
			},
			func(c *apiextensionsv1.WebhookClientConfig, fill randfill.Continue) {
				c.CABundle = []byte("CA " + fill.String(8))
				if fill.Bool() {
					fill.Fill(&c.URL)
				} else {
					c.Service = &apiextensionsv1.ServiceReference{Name: fill.String(8), Path: new(fill.String(8)), Port: new(fill.Int31())}
				}
			},
		).Fill(&crd.Spec)
		entries := rapid.MapOf(rapid.StringMatching("[a-z]{1,3}"), rapid.String())
		crd.Labels, crd.Annotations = entries.Draw(t, "labels"), entries.Draw(t, "annotations")
		crd.Spec.PreserveUnknownFields = false
		for i, version := range crd.Spec.Versions {
			if version.Schema == nil {
				crd.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{}
			}
		}
		apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&crd.Spec)

		made, err := rules.SchemaOf(crd)
		stored := &kcp.Schema{}
		if encoded, _ := json.Marshal(made); err != nil || json.Unmarshal(encoded, stored) != nil {
			t.Fatal("no schema:", err)
		}
		back := rules.CRDOf(stored)
		published, _ := rules.Published(back).Split(back)
		if !rules.Same(back.Spec, crd.Spec) || !maps.Equal(published.Labels, crd.Labels) || !maps.Equal(published.Annotations, crd.Annotations) {
			t.Fatalf("%+v came back as %+v", crd, back)
		}
	})
}

func TestExtrasCannotForgeOurMarks(t *testing.T) {
	schema := &kcp.Schema{}
	schema.Annotations = map[string]string{
		rules.ExtrasAnnotation: `{"annotations": {"kubectl-machines.dev/binding": "other", "meta.helm.sh/release-name": "x", "team": "db"}}`,
	}
	want := map[string]string{"team": "db", rules.PublishedAnnotation: `{"annotations":["team"]}`}
	if got := rules.CRDOf(schema).Annotations; !maps.Equal(got, want) {
		t.Errorf("the CRD has the annotations %v", got)
	}
}
