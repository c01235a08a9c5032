package compat

import (
	"cmp"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

// A constraint that has not changed cannot make an object invalid, and most of a release's have not.
// Leaving them out is what makes the check of many objects fast.

// changedPart returns the updated schema without the fields and items whose schemas are as before.
func changedPart(old, updated *props) *props {
	return rebuild(old, updated, func(old, updated *props) *props {
		if reflect.DeepEqual(old, updated) {
			return nil
		}
		return changedPart(old, updated)
	})
}

// withNewRules returns the updated schema with only those CEL rules that are new or that see a new default.
// It also reports whether a default has changed.
func withNewRules(old, updated *props) (*props, bool) {
	newDefault := false
	schema := rebuild(old, updated, func(old, updated *props) *props {
		child, changed := withNewRules(old, updated)
		newDefault = newDefault || changed
		return child
	})
	schema.XValidations = slices.DeleteFunc(slices.Clone(schema.XValidations), func(rule apiextensionsv1.ValidationRule) bool {
		return hasRule(old, rule) && !newDefault || !judgesStored(rule)
	})
	return schema, newDefault || !rules.Same(old.Default, updated.Default)
}

// rebuild returns a copy of the updated schema with each of its children replaced. One that becomes nil is left out.
func rebuild(old, updated *props, replace func(old, updated *props) *props) *props {
	schema := *updated
	schema.Properties, schema.Items = map[string]props{}, nil
	for name, field := range updated.Properties {
		if child := replace(cmp.Or(fieldOf(old, name), anything()), &field); child != nil {
			schema.Properties[name] = *child
		}
	}
	if items := itemsOf(updated); items != nil {
		if child := replace(cmp.Or(itemsOf(old), anything()), items); child != nil {
			schema.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: child}
		}
	}
	if extra := updated.AdditionalProperties; extra != nil && extra.Schema != nil {
		before := undeclared(old)
		if before == nil || len(old.Properties) > 0 {
			before = anything()
		}
		schema.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: replace(before, extra.Schema)}
	}
	return &schema
}
