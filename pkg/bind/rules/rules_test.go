package rules_test

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

type props = apiextensionsv1.JSONSchemaProps

// Filling by reflection also covers the fields that a later Kubernetes adds.
func TestCRDToSchemaToCRDLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		crd := &rules.CRD{}
		randfill.NewWithSeed(rapid.Int64().Draw(t, "seed")).NumElements(1, 3).Funcs(
			func(v *apiextensionsv1.CustomResourceValidation, _ randfill.Continue) {
				v.OpenAPIV3Schema = new(drawSchema(t, 2))
			},
			func(c *apiextensionsv1.WebhookClientConfig, fill randfill.Continue) {
				fill.Fill(&c.URL)
				fill.Fill(&c.CABundle)
			},
		).Fill(&crd.Spec)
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
		if back := rules.CRDOf(stored).Spec; !rules.Same(back, crd.Spec) {
			t.Fatalf("%+v came back as %+v", crd.Spec, back)
		}
	})
}

func crdWith(spec props) *rules.CRD {
	root := &props{Type: "object", Properties: map[string]props{"spec": spec}}
	crd := &rules.CRD{}
	crd.Status.StoredVersions = []string{"v1"}
	crd.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{
		{Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root}},
	}
	return crd
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ old, updated, want string }{
		{"{type: string}", "{type: string, description: new, default: a}", ""},
		{"{type: integer, maximum: 3}", "{type: number, maximum: 4}", ""},
		{"{type: string, enum: [a]}", "{type: string, enum: [a, b]}", ""},
		{"{type: object}", "{type: object, required: [a], properties: {a: {type: string, default: x}}}", ""},
		{"{type: object, properties: {a: {type: string}}}", "{type: object, x-kubernetes-preserve-unknown-fields: true}", ""},
		{"{type: string, enum: [a, b]}", "{type: string, enum: [a]}", `.spec: the enum loses "b"`},
		{"{type: string}", "{type: string, pattern: ^a}", "pattern"},
		{"{type: string}", "{type: string, format: date}", "format"},
		{"{type: string, nullable: true}", "{type: string}", "null"},
		{"{type: string}", "{type: string, x-kubernetes-validations: [{rule: self != 'a'}]}", "rule"},
		{"{type: array, items: {type: string}}", "{type: array, x-kubernetes-list-type: set, items: {type: string}}", "unique"},
		{"{type: object, x-kubernetes-preserve-unknown-fields: true}", "{type: object}", "no longer kept"},
		{"{type: object, properties: {a: {type: string}}}", "{type: object, required: [a], properties: {a: {type: string}}}", ".spec.a: the field becomes required"},
		{
			"{type: array, items: {type: object, additionalProperties: {type: object, properties: {a: {type: string}}}}}",
			"{type: array, items: {type: object, additionalProperties: {type: object}}}", ".spec[*].*.a: the field is removed",
		},
	} {
		var old, updated props
		if yaml.UnmarshalStrict([]byte(c.old), &old) != nil || yaml.UnmarshalStrict([]byte(c.updated), &updated) != nil {
			t.Fatal("broken case", c)
		}
		got := strings.Join(rules.Compare(crdWith(old), crdWith(updated)).Breaking, "; ")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s to %s gives %q, want %q", c.old, c.updated, got, c.want)
		}
	}
}

func drawSchema(t *rapid.T, depth int) props {
	sometimes := func(what string) bool { return rapid.IntRange(0, 3).Draw(t, what) == 3 }
	limit := func() *int64 {
		if !sometimes("limit") {
			return nil
		}
		return new(rapid.Int64Range(0, 2).Draw(t, "value"))
	}
	types := []string{"string", "integer", "number", "array", "object", "object"}
	s := props{Type: rapid.SampledFrom(types[:min(3+3*depth, len(types))]).Draw(t, "type"), Nullable: sometimes("nullable")}
	switch s.Type {
	case "string":
		s.MinLength, s.MaxLength = limit(), limit()
	case "array":
		s.MinItems, s.MaxItems, s.Items = limit(), limit(), &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(drawSchema(t, depth-1))}
	case "object":
		if sometimes("map") {
			s.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(drawSchema(t, depth-1))}
			break
		}
		if s.Properties = map[string]props{}; sometimes("preserve") {
			s.XPreserveUnknownFields = new(true)
		}
		for _, name := range []string{"a", "b"} {
			if !sometimes("absent") {
				if s.Properties[name] = drawSchema(t, depth-1); sometimes("required") {
					s.Required = append(s.Required, name)
				}
			}
		}
	default:
		if most := limit(); most != nil {
			s.Maximum, s.ExclusiveMaximum = new(float64(*most)), sometimes("exclusive")
		}
	}
	return s
}

// mutated redraws one part of a schema.
func mutated(t *rapid.T, s props, depth int) props {
	s = *s.DeepCopy()
	inner, hasField := s.Properties["a"]
	switch deeper := rapid.Bool().Draw(t, "deeper"); {
	case deeper && hasField:
		s.Properties["a"] = mutated(t, inner, depth-1)
	case deeper && s.Items != nil:
		*s.Items.Schema = mutated(t, *s.Items.Schema, depth-1)
	default:
		return drawSchema(t, depth)
	}
	return s
}

// keeps asks the API server's own code whether a schema stores a value whole.
func keeps(t *rapid.T, spec props) func(value any) bool {
	internal := &apiextensions.JSONSchemaProps{}
	root := crdWith(spec).Spec.Versions[0].Schema.OpenAPIV3Schema
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(root, internal, nil)
	structural, err2 := schema.NewStructural(internal)
	validator, _, err3 := validation.NewSchemaValidator(internal)
	if err != nil || err2 != nil || err3 != nil {
		t.Fatal(err, err2, err3)
	}
	return func(value any) bool {
		object := map[string]any{"spec": value}
		pruned := runtime.DeepCopyJSON(object)
		pruning.Prune(pruned, structural, true)
		return rules.Same(pruned, object) && validator.Validate(object).IsValid()
	}
}

func TestAHarmlessChangeKeepsEveryObject(t *testing.T) {
	values := []any{nil, "", "x", "xyz", int64(0), int64(1), int64(2), int64(3), 0.5, map[string]any{}, []any{}}
	for range 2 {
		for _, v := range values {
			values = append(values, []any{v}, []any{v, v, v}, map[string]any{"a": v}, map[string]any{"c": v}, map[string]any{"a": v, "b": v})
		}
	}
	judged := 0
	rapid.Check(t, func(t *rapid.T) {
		old := drawSchema(t, 2)
		for range 20 {
			updated := mutated(t, old, 2)
			if len(rules.Compare(crdWith(old), crdWith(updated)).Breaking) > 0 {
				continue
			}
			before, after := keeps(t, old), keeps(t, updated)
			for _, value := range values {
				if before(value) {
					if judged++; !after(value) {
						t.Fatalf("%v is lost from %v to %v", value, &old, &updated)
					}
				}
			}
		}
	})
	if judged == 0 {
		t.Error("no change was harmless")
	}
}
