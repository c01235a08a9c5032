package compat_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

type props = apiextensionsv1.JSONSchemaProps

func parse(t *testing.T, text string) props {
	t.Helper()
	var schema props
	if err := yaml.UnmarshalStrict([]byte(text), &schema); err != nil {
		t.Fatal(err)
	}
	return schema
}

func version(name string, storage bool, spec props) rules.Version {
	root := &props{Type: "object", Properties: map[string]props{"spec": spec}}
	return rules.Version{Name: name, Served: true, Storage: storage, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root}}
}

// crdOf returns a CRD that has objects stored in each of its versions.
func crdOf(versions ...rules.Version) *rules.CRD {
	crd := &rules.CRD{}
	crd.Spec.Group, crd.Spec.Versions = "example.com", versions
	for _, version := range versions {
		crd.Status.StoredVersions = append(crd.Status.StoredVersions, version.Name)
	}
	return crd
}

func compare(old, updated props) compat.Upgrade {
	return compat.Compare(crdOf(version("v1", true, old)), crdOf(version("v1", true, updated)))
}

// summary writes each change after its sort.
func summary(u compat.Upgrade) string {
	var lines []string
	for sort, changes := range map[string][]string{"breaking": u.Breaking, "stricter": u.Stricter, "new": u.NewDefaults, "old": u.OldDefaults} {
		for _, change := range changes {
			lines = append(lines, sort+" "+change)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func TestCompare(t *testing.T) {
	const a, preserves = "properties: {a: {type: string}}", "x-kubernetes-preserve-unknown-fields: true"
	const aIsX = "properties: {a: {type: string, default: x}}"
	for _, c := range []struct{ old, updated, want string }{
		{"{type: integer, maximum: 3}", "{type: number, maximum: 4, description: new}", ""},
		{"{type: string, enum: [a]}", "{type: string, enum: [a, b]}", ""},
		{"{type: object, " + a + "}", "{type: object, " + preserves + "}", ""},

		{"{type: string, enum: [a, b]}", "{type: string, enum: [a]}", `stricter v1 .spec: the enum loses "b"`},
		{"{type: string}", "{type: string, pattern: ^a}", "stricter v1 .spec: the pattern becomes ^a"},
		{"{type: string}", "{type: string, format: date}", "stricter v1 .spec: the format becomes date"},
		{"{type: string, nullable: true}", "{type: string}", "stricter v1 .spec: null is no longer allowed"},
		{"{type: number}", "{type: integer}", "stricter v1 .spec: the type changes from number to integer"},
		{"{type: object, " + a + "}", "{type: object, required: [a], " + a + "}", "stricter v1 .spec.a: the field becomes required"},
		{
			"{type: array, items: {type: string}}", "{type: array, x-kubernetes-list-type: set, items: {type: string}}",
			"stricter v1 .spec: the items have to be unique in a new way",
		},

		{"{type: integer}", "{type: string}", "breaking v1 .spec: the type changes from integer to string"},
		{"{type: object, " + preserves + "}", "{type: object}", "breaking v1 .spec: fields that the schema does not name are no longer kept"},
		{
			"{type: array, items: {type: object, additionalProperties: {type: object, " + a + "}}}",
			"{type: array, items: {type: object, additionalProperties: {type: object}}}", "breaking v1 .spec[*].*.a: the field is removed",
		},

		{"{type: object}", "{type: object, required: [a], " + aIsX + "}", `new v1 .spec.a: the default "x" is added`},
		{"{type: object, " + aIsX + "}", "{type: object, " + a + "}", "old v1 .spec.a: the default is removed"},
		{
			"{type: object, maxProperties: 0}", "{type: object, maxProperties: 0, " + aIsX + "}",
			`new v1 .spec.a: the default "x" is added; stricter v1 .spec: its rules have to accept a new default`,
		},
	} {
		if got := summary(compare(parse(t, c.old), parse(t, c.updated))); got != c.want {
			t.Errorf("%s to %s gives %q, want %q", c.old, c.updated, got, c.want)
		}
	}
}

func TestRulesOnNewFields(t *testing.T) {
	const shape = `{type: object, required: [type], properties: {type: {type: string, enum: [A, B%[1]s]}, old: {type: integer}, %[2]s
  list: {type: array, items: {type: object, required: [type], properties: {type: {type: string, enum: [A%[1]s]}, %[2]s}}}}}`
	old := parse(t, fmt.Sprintf(shape, "", ""))
	for rule, harmless := range map[string]bool{
		"!(has(self.percent) && has(self.fraction))":                            true,
		"has(self.percent) ? self.percent > 0 : true":                           true,
		"has(self.percent) == has(self.fraction)":                               true,
		"!(!has(self.percent) && self.type == 'New')":                           true,
		"self.?percent.orValue(0) <= 100":                                       true,
		"!self.?percent.hasValue() || has(self.old)":                            true,
		"(has(self.old) ? 1 : 0) + (has(self.percent) ? 1 : 0) <= 1":            true,
		"[has(self.old), has(self.percent)].filter(x, x == true).size() <= 1":   true,
		"!has(self.list) || self.list.all(i, !has(i.percent) || i.percent > 0)": true,
		"!has(self.list) || self.list.filter(i, i.type == 'New').size() <= 1":   true,
		"!has(self.list) || !self.list.exists(i, has(i.percent))":               true,
		"!has(oldSelf.old) || has(self.old)":                                    true,
		"has(self.percent) || has(self.fraction)":                               false,
		"self.percent > 0":                                                                 false,
		"!has(self.old) || has(self.percent)":                                              false,
		"!has(self.weight) || self.weight > 1":                                             false,
		"has(self.percent) || self.type != 'B'":                                            false,
		"self.list.all(i, !has(i.percent))":                                                false,
		"has(self.list) || self.list.all(i, !has(i.percent))":                              false,
		"[has(self.old), has(self.percent)].filter(x, x == true).size() == 1":              false,
		"[has(self.old), has(self.list), has(self.percent)].filter(x, x).size() <= 1":      false,
		"!has(self.list) || self.list.all(i, !has(i.percent)) && self.type.matches('^A$')": false,
	} {
		updated := parse(t, fmt.Sprintf(shape, ", New", "percent: {type: integer}, fraction: {type: integer}, weight: {type: integer, default: 1},"))
		updated.XValidations = []apiextensionsv1.ValidationRule{{Rule: rule}}
		if u := compare(old, updated); (len(u.Stricter) == 0) != harmless {
			t.Errorf("%s gives %q", rule, summary(u))
		}
	}
}

func TestVersions(t *testing.T) {
	size, replicas := parse(t, "{type: object, properties: {size: {type: integer}}}"), parse(t, "{type: object, properties: {replicas: {type: integer}}}")
	const dropped = "stricter version a is dropped, and objects may be stored in it"
	converted := crdOf(version("a", false, size), version("b", true, replicas))
	converted.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
	for name, c := range map[string]struct {
		live, wanted *rules.CRD
		want         string
	}{
		"the same fields": {crdOf(version("a", false, size), version("b", true, size)), crdOf(version("b", true, size)), dropped},
		"other fields": {
			crdOf(version("a", false, size), version("b", true, replicas)), crdOf(version("b", true, replicas)),
			"breaking a as b .spec.size: the field is removed; " + dropped,
		},
		"a version that stays is rewritten too": {
			crdOf(version("a", false, replicas), version("b", false, size), version("c", true, replicas)),
			crdOf(version("b", false, size), version("c", true, replicas)),
			"breaking b as c .spec.size: the field is removed; " + dropped,
		},
		"a webhook": {
			converted, crdOf(version("b", true, replicas)),
			"breaking only the conversion webhook can carry over the fields of version a; " + dropped,
		},
	} {
		if got := summary(compat.Compare(c.live, c.wanted)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestHarmsNameTheFieldAndNotItsValue(t *testing.T) {
	old := parse(t, `{type: object, properties: {gone: {type: string}, size: {type: integer, maximum: 1}, token: {type: string},
  ports: {type: array, items: {type: integer}}, empty: {type: string, nullable: true}}}`)
	updated := parse(t, `{type: object, required: [name], x-kubernetes-validations: [{rule: "!has(self.ports)", message: no ports}],
  properties: {name: {type: string}, size: {type: integer, maximum: 1, minimum: 0}, token: {type: string, format: date},
  ports: {type: array, x-kubernetes-list-type: set, items: {type: integer}}, empty: {type: string}}}`)
	checkers, err := compare(old, updated).Checkers()
	var object map[string]any
	if err != nil || json.Unmarshal([]byte(`{"spec": {"gone": "x", "size": 2, "token": "secret", "ports": [1, 1], "empty": null}}`), &object) != nil {
		t.Fatal(err)
	}
	// The size was too large before.
	const want = "[loses .spec.empty loses .spec.gone .spec becomes invalid: no ports .spec.name becomes invalid: required value " +
		".spec.ports[1] becomes invalid: duplicate value .spec.token becomes invalid: must be of type date]"
	if got := fmt.Sprint(checkers[0].Check(t.Context(), object)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzRules(f *testing.F) {
	for _, seed := range []string{"has(self.a)", "has(1)", "self.all(1, 2)", "self.has(a)", "x.?y.orValue(1) + 1", "[].filter(x, y).size()", "!"} {
		f.Add(seed)
	}
	f.Fuzz(func(_ *testing.T, rule string) {
		old := props{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &props{Type: "object"}}}
		updated := old
		updated.XValidations = []apiextensionsv1.ValidationRule{{Rule: rule}}
		compare(old, updated) // It must not panic.
	})
}
