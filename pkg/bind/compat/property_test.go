package compat_test

import (
	"context"
	"fmt"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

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
		s.MaxProperties = limit()
		if sometimes("map") {
			s.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(drawSchema(t, depth-1))}
			break
		}
		s.Properties = map[string]props{}
		if sometimes("preserve") {
			s.XPreserveUnknownFields = new(true)
		}
		for _, name := range []string{"a", "b"} {
			if sometimes("absent") {
				continue
			}
			s.Properties[name] = drawSchema(t, depth-1)
			if sometimes("required") {
				s.Required = append(s.Required, name)
			}
		}
	default:
		if most := limit(); most != nil {
			s.Maximum, s.ExclusiveMaximum = new(float64(*most)), sometimes("exclusive")
		} else if depth < 2 && sometimes("default") {
			s.Default = &apiextensionsv1.JSON{Raw: []byte("1")}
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

// server applies the whole of a schema, with the API server's own code.
type server struct {
	structural *schema.Structural
	openAPI    validation.SchemaValidator
	rules      *cel.Validator
}

func newServer(t *rapid.T, spec props) server {
	internal := &apiextensions.JSONSchemaProps{}
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(rules.OpenAPI(version("v1", true, spec)), internal, nil)
	structural, structuralErr := schema.NewStructural(internal)
	openAPI, _, openAPIErr := validation.NewSchemaValidator(internal)
	if err != nil || structuralErr != nil || openAPIErr != nil {
		t.Fatal(err, structuralErr, openAPIErr)
	}
	return server{structural, openAPI, cel.NewValidator(structural, true, celconfig.PerCallLimit)}
}

// read returns an object as the server shows it, and says whether it is still whole and valid.
func (s server) read(object map[string]any) (shown map[string]any, intact bool) {
	shown = runtime.DeepCopyJSON(object)
	pruning.Prune(shown, s.structural, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(shown, s.structural)
	defaulting.Default(shown, s.structural)
	broken, _ := s.rules.Validate(context.Background(), nil, s.structural, shown, nil, celconfig.RuntimeCELCostBudget)
	return shown, contains(shown, object) && s.openAPI.Validate(shown).IsValid() && len(broken) == 0
}

// contains reports whether a value has all that another has.
func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		for name, member := range part {
			if kept, found := whole.(map[string]any)[name]; !found || !contains(kept, member) {
				return false
			}
		}
	case []any:
		for i, member := range part {
			if !contains(whole.([]any)[i], member) {
				return false
			}
		}
	default:
		return whole == part
	}
	return true
}

// agrees fails the test unless the checkers find harm in exactly those stored objects that the server would hurt.
// A change that needs no flag has no checkers, so it has to hurt none. It counts the verdicts.
func agrees(t *rapid.T, old, updated props, specs []any, seen map[string]int) {
	upgrade := compare(old, updated)
	checkers, err := upgrade.Checkers()
	if err != nil {
		t.Fatal(err)
	}
	before, after := newServer(t, old), newServer(t, updated)
	for _, spec := range specs {
		stored, valid := before.read(map[string]any{"spec": spec})
		if !valid {
			continue
		}
		harmed := len(checkers) > 0 && len(checkers[0].Check(context.Background(), stored)) > 0
		if _, intact := after.read(stored); intact == harmed {
			t.Fatalf("%v from %v to %v: the server keeps it: %t, after %q", stored, &old, &updated, intact, summary(upgrade))
		}
		seen[fmt.Sprint("checked ", len(checkers) > 0, ", harmed ", harmed)]++
	}
}

func TestWeAgreeWithTheServerOnSchemas(t *testing.T) {
	specs := []any{nil, "", "x", "xyz", int64(0), int64(1), int64(2), int64(3), 0.5, map[string]any{}, []any{}}
	for range 2 {
		for _, v := range specs {
			specs = append(specs, []any{v}, []any{v, v, v}, map[string]any{"a": v}, map[string]any{"c": v}, map[string]any{"a": v, "b": v})
		}
	}
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		old := drawSchema(t, 2)
		for range 10 {
			agrees(t, old, mutated(t, old, 2), specs, seen)
		}
	})
	if len(seen) != 3 {
		t.Errorf("not every verdict occurred: %v", seen)
	}
}

func drawRule(t *rapid.T, depth int) string {
	part := func() string { return "(" + drawRule(t, depth-1) + ")" }
	if depth == 0 {
		return rapid.SampledFrom([]string{
			"has(self.old)", "has(self.fresh)", "has(self.list)", "has(self.weight)", "has(self.type)", "self.fresh > 0", "self.old > 0",
			"self.type == 'New'", "self.type != 'A'", "self.?fresh.orValue(0) < 1", "self.?old.hasValue()",
			"self.list.all(i, !has(i.fresh))", "self.list.exists(i, has(i.fresh))", "self.list.filter(i, has(i.fresh)).size() == 0",
		}).Draw(t, "term")
	}
	switch form := rapid.SampledFrom([]string{"!", "&&", "||", "||", "==", "?", "count", "term"}).Draw(t, "form"); form {
	case "!":
		return "!" + part()
	case "?":
		return part() + " ? " + part() + " : " + part()
	case "count":
		return "[" + part() + ", " + part() + "].filter(x, x).size() <= 1"
	case "term":
		return drawRule(t, 0)
	default:
		return part() + form + part()
	}
}

func TestWeAgreeWithTheServerOnRules(t *testing.T) {
	const shape = `{type: object, properties: {type: {type: string, enum: [A, B%s]}, old: {type: integer}, %s
  list: {type: array, items: {type: object, properties: {%[2]s}}}}}`
	old := parse(t, fmt.Sprintf(shape, "", ""))
	updated := parse(t, fmt.Sprintf(shape, ", New", "fresh: {type: integer}, weight: {type: integer, default: 1},"))
	specs := []any{map[string]any{}}
	for _, field := range []struct {
		name   string
		values []any
	}{{"type", []any{"A", "B"}}, {"old", []any{int64(0), int64(1)}}, {"list", []any{[]any{}, []any{map[string]any{}}}}} {
		for _, spec := range specs {
			for _, value := range field.values {
				larger := runtime.DeepCopyJSON(spec.(map[string]any))
				larger[field.name] = value
				specs = append(specs, larger)
			}
		}
	}
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			updated.XValidations = []apiextensionsv1.ValidationRule{{Rule: drawRule(t, 2)}}
			agrees(t, old, updated, specs, seen)
		}
	})
	if len(seen) != 3 {
		t.Errorf("not every verdict occurred: %v", seen)
	}
}
