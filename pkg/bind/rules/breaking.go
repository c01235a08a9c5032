package rules

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

type props = apiextensionsv1.JSONSchemaProps

// comparison collects the ways in which a new schema could refuse or prune what an old one stored.
type comparison struct {
	label   string
	changes []string
}

func breaking(label string, old, updated *props) []string {
	c := &comparison{label: label}
	c.compare("", asResource(cmp.Or(old, anything())), asResource(cmp.Or(updated, anything())))
	return c.changes
}

func anything() *props { return &props{Nullable: true, XPreserveUnknownFields: new(true)} }

func preserves(schema *props) bool { return ptr.Deref(schema.XPreserveUnknownFields, false) }

// asResource spells out the fields that a Kubernetes object has whatever its schema says.
func asResource(schema *props) *props {
	full := *schema
	full.Properties = map[string]props{"apiVersion": {Type: "string"}, "kind": {Type: "string"}}
	maps.Copy(full.Properties, schema.Properties)
	metadata := schema.Properties["metadata"]
	metadata.Type, metadata.XPreserveUnknownFields = "object", new(true)
	metadata.Properties = map[string]props{"name": {Type: "string"}, "generateName": {Type: "string"}}
	maps.Copy(metadata.Properties, schema.Properties["metadata"].Properties)
	full.Properties["metadata"] = metadata
	full.Required = slices.DeleteFunc(slices.Clone(full.Required), func(name string) bool { return name == "apiVersion" || name == "kind" })
	return &full
}

func (c *comparison) flag(path, format string, args ...any) {
	c.changes = append(c.changes, c.label+cmp.Or(path, ".")+": "+fmt.Sprintf(format, args...))
}

func (c *comparison) compare(path string, old, updated *props) {
	if !widens(typeOf(old), typeOf(updated)) {
		c.flag(path, "the type changes from %s to %s", typeOf(old), typeOf(updated))
		return
	}
	if old.Nullable && !updated.Nullable {
		c.flag(path, "null is no longer allowed")
	}
	if path != "" && (old.XEmbeddedResource || updated.XEmbeddedResource) {
		if old.XEmbeddedResource != updated.XEmbeddedResource && (updated.XEmbeddedResource || !preserves(updated)) {
			c.flag(path, "x-kubernetes-embedded-resource changes")
		}
		old, updated = asResource(old), asResource(updated)
	}
	c.compareLimits(path, old, updated)
	c.compareRules(path, old, updated)
	c.compareFields(path, old, updated)
	if old.Items != nil && old.Items.Schema != nil {
		items := undeclared(updated)
		if updated.Items != nil {
			items = updated.Items.Schema
		}
		c.compare(path+"[*]", old.Items.Schema, cmp.Or(items, &props{Nullable: true}))
	}
}

func typeOf(schema *props) string {
	if schema.XIntOrString {
		return "int-or-string"
	}
	return cmp.Or(schema.Type, "any")
}

func widens(old, updated string) bool {
	return old == updated || updated == "any" || (old == "integer" && updated == "number") ||
		(updated == "int-or-string" && (old == "integer" || old == "string"))
}

// undeclared returns the schema for the fields that have none of their own, or nil if they are pruned.
func undeclared(schema *props) *props {
	switch extra := schema.AdditionalProperties; {
	case extra != nil && extra.Schema != nil:
		return extra.Schema
	case extra != nil && extra.Allows:
		return &props{Nullable: true}
	case preserves(schema):
		return anything()
	default:
		return nil
	}
}

func (c *comparison) compareFields(path string, old, updated *props) {
	fieldOf := func(schema *props, name string) *props {
		if field, declared := schema.Properties[name]; declared {
			return &field
		}
		return undeclared(schema)
	}
	for _, name := range sets.List(sets.KeySet(old.Properties).Union(sets.KeySet(updated.Properties))) {
		switch before, after := fieldOf(old, name), fieldOf(updated, name); {
		case after == nil:
			c.flag(path+"."+name, "the field is removed")
		case before != nil:
			c.compare(path+"."+name, before, after)
		}
	}
	switch before, after := undeclared(old), undeclared(updated); {
	case before == nil:
	case after == nil:
		c.flag(path, "fields that the schema does not name are no longer kept")
	case old.AdditionalProperties != nil || updated.AdditionalProperties != nil:
		c.compare(path+".*", before, after)
	}
	for _, name := range sets.List(sets.New(updated.Required...).Delete(old.Required...)) {
		if updated.Properties[name].Default == nil { // A default is filled in when the object is read.
			c.flag(path+"."+name, "the field becomes required")
		}
	}
}

func (c *comparison) compareLimits(path string, old, updated *props) {
	tighter := func(limit string, before, after float64, upper bool) {
		if (upper && after < before) || (!upper && after > before) {
			c.flag(path, "%s tightens to %v", limit, after)
		}
	}
	count := func(limit string, oldMin, oldMax, newMin, newMax *int64) {
		tighter("min"+limit, float64(ptr.Deref(oldMin, 0)), float64(ptr.Deref(newMin, 0)), false)
		tighter("max"+limit, float64(ptr.Deref(oldMax, math.MaxInt64)), float64(ptr.Deref(newMax, math.MaxInt64)), true)
	}
	count("Length", old.MinLength, old.MaxLength, updated.MinLength, updated.MaxLength)
	count("Items", old.MinItems, old.MaxItems, updated.MinItems, updated.MaxItems)
	count("Properties", old.MinProperties, old.MaxProperties, updated.MinProperties, updated.MaxProperties)
	tighter("minimum", ptr.Deref(old.Minimum, math.Inf(-1)), ptr.Deref(updated.Minimum, math.Inf(-1)), false)
	tighter("maximum", ptr.Deref(old.Maximum, math.Inf(1)), ptr.Deref(updated.Maximum, math.Inf(1)), true)
	if updated.ExclusiveMinimum && !old.ExclusiveMinimum && ptr.Equal(old.Minimum, updated.Minimum) {
		c.flag(path, "the minimum becomes exclusive")
	}
	if updated.ExclusiveMaximum && !old.ExclusiveMaximum && ptr.Equal(old.Maximum, updated.Maximum) {
		c.flag(path, "the maximum becomes exclusive")
	}
	if step := updated.MultipleOf; step != nil && (old.MultipleOf == nil || math.Mod(*old.MultipleOf, *step) != 0) {
		c.flag(path, "multipleOf becomes %v", *step)
	}
}

// compareRules flags every new rule whose meaning cannot be compared with the old one's.
func (c *comparison) compareRules(path string, old, updated *props) {
	if updated.Pattern != "" && updated.Pattern != old.Pattern {
		c.flag(path, "the pattern becomes %s", updated.Pattern)
	}
	if format := updated.Format; format != "" && format != old.Format && format != "int64" && format != "double" {
		c.flag(path, "the format becomes %s", format)
	}
	if len(updated.Enum) > 0 {
		if len(old.Enum) == 0 {
			c.flag(path, "an enum is added")
		} else if gone := valuesOf(old.Enum).Difference(valuesOf(updated.Enum)); len(gone) > 0 {
			c.flag(path, "the enum loses %s", strings.Join(sets.List(gone), ", "))
		}
	}
	known := sets.New("self == oldSelf") // It judges only changes.
	for _, validation := range old.XValidations {
		known.Insert(strings.Join(strings.Fields(validation.Rule), " "))
	}
	for _, validation := range updated.XValidations {
		if rule := strings.Join(strings.Fields(validation.Rule), " "); !known.Has(rule) {
			c.flag(path, "the rule %q is added", rule)
		}
	}
	switch listType := ptr.Deref(updated.XListType, "atomic"); {
	case listType == "atomic":
	case listType != ptr.Deref(old.XListType, "") || !sets.New(updated.XListMapKeys...).HasAll(old.XListMapKeys...):
		c.flag(path, "the items have to be unique in a new way")
	}
	intOrString := updated.XIntOrString && Same(updated.AnyOf, []props{{Type: "integer"}, {Type: "string"}})
	if len(updated.AnyOf) > 0 && !intOrString && (len(old.AnyOf) == 0 || !hasAll(updated.AnyOf, old.AnyOf)) ||
		!hasAll(old.AllOf, updated.AllOf) ||
		len(updated.OneOf) > 0 && !Same(old.OneOf, updated.OneOf) ||
		updated.Not != nil && !Same(old.Not, updated.Not) {
		c.flag(path, "allOf, anyOf, oneOf or not changes")
	}
}

func valuesOf(enum []apiextensionsv1.JSON) sets.Set[string] {
	values := sets.New[string]()
	for _, value := range enum {
		values.Insert(cmp.Or(string(value.Raw), "null"))
	}
	return values
}

func hasAll(all, some []props) bool {
	return !slices.ContainsFunc(some, func(one props) bool {
		return !slices.ContainsFunc(all, func(other props) bool { return Same(one, other) })
	})
}
