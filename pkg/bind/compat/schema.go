package compat

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

type props = apiextensionsv1.JSONSchemaProps

// comparison collects the ways in which a new schema treats what an old one stored.
type comparison struct {
	label string
	// breaking changes remove data, and stricter ones only refuse it.
	breaking, stricter []string
	// filled are the defaults that stored objects gain, and refilled those that change or go.
	filled, refilled []string
	// filledOld counts those of filled that are for fields of the old schema.
	filledOld int
}

func compareSchemas(label string, old, updated *props) *comparison {
	c := &comparison{label: label}
	c.compare("", asResource(cmp.Or(old, anything())), asResource(cmp.Or(updated, anything())))
	return c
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

func (c *comparison) describe(path, format string, args ...any) string {
	return c.label + " " + cmp.Or(path, ".") + ": " + fmt.Sprintf(format, args...)
}

func (c *comparison) breaks(path, format string, args ...any) {
	c.breaking = append(c.breaking, c.describe(path, format, args...))
}

func (c *comparison) tightens(path, format string, args ...any) {
	c.stricter = append(c.stricter, c.describe(path, format, args...))
}

func (c *comparison) compare(path string, old, updated *props) {
	switch before, after := typeOf(old), typeOf(updated); {
	case widens(before, after):
	case widens(after, before):
		c.tightens(path, "the type changes from %s to %s", before, after)
	default:
		c.breaks(path, "the type changes from %s to %s", before, after)
		return
	}
	if old.Nullable && !updated.Nullable {
		c.tightens(path, "null is no longer allowed")
	}
	if path != "" && (old.XEmbeddedResource || updated.XEmbeddedResource) {
		if old.XEmbeddedResource != updated.XEmbeddedResource && (updated.XEmbeddedResource || !preserves(updated)) {
			c.breaks(path, "x-kubernetes-embedded-resource changes")
		}
		old, updated = asResource(old), asResource(updated)
	}
	c.compareLimits(path, old, updated)
	c.compareValues(path, old, updated)
	c.compareRules(path, old, updated)

	filled, filledOld := len(c.filled), c.filledOld
	c.compareFields(path, old, updated)
	c.compareItems(path, old, updated)
	// A rule that was there before cannot name a new field, but a count or a choice of fields can see it.
	if len(c.filled) > filled && judgesShape(updated) || c.filledOld > filledOld && judgesContent(updated) {
		c.tightens(path, "its rules have to accept a new default")
	}
}

func judgesShape(schema *props) bool {
	return schema.MaxProperties != nil || schema.Not != nil ||
		len(schema.Enum)+len(schema.OneOf)+len(schema.AnyOf)+len(schema.AllOf) > 0
}

func judgesContent(schema *props) bool {
	return ptr.Deref(schema.XListType, "") == "set" || slices.ContainsFunc(schema.XValidations, judgesStored)
}

func itemsOf(schema *props) *props {
	if schema.Items == nil {
		return nil
	}
	return schema.Items.Schema
}

func (c *comparison) compareItems(path string, old, updated *props) {
	before, after := itemsOf(old), itemsOf(updated)
	if before == nil && after == nil {
		return
	}
	c.compare(path+"[*]", cmp.Or(before, anything()), cmp.Or(after, undeclared(updated), &props{Nullable: true}))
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

// fieldOf returns the schema of an object's field, or nil if the field is pruned.
func fieldOf(schema *props, name string) *props {
	if field, declared := schema.Properties[name]; declared {
		return &field
	}
	return undeclared(schema)
}

func (c *comparison) compareFields(path string, old, updated *props) {
	for _, name := range sets.List(sets.KeySet(old.Properties).Union(sets.KeySet(updated.Properties))) {
		before, after := fieldOf(old, name), fieldOf(updated, name)
		if after == nil {
			c.breaks(path+"."+name, "the field is removed")
			continue
		}
		if before != nil {
			c.compare(path+"."+name, before, after)
		}
		c.compareDefaults(path+"."+name, before, after, slices.Contains(old.Required, name))
	}
	switch before, after := undeclared(old), undeclared(updated); {
	case before == nil:
	case after == nil:
		c.breaks(path, "fields that the schema does not name are no longer kept")
	case old.AdditionalProperties != nil || updated.AdditionalProperties != nil:
		c.compare(path+".*", before, after)
	}
	for _, name := range sets.List(sets.New(updated.Required...).Delete(old.Required...)) {
		if updated.Properties[name].Default == nil { // A default is filled in when the object is read.
			c.tightens(path+"."+name, "the field becomes required")
		}
	}
}

// compareDefaults looks at one field. old is nil if it is new.
func (c *comparison) compareDefaults(path string, old, updated *props, wasRequired bool) {
	switch {
	case old != nil && old.Default != nil:
		if updated.Default == nil {
			c.refilled = append(c.refilled, c.describe(path, "the default is removed"))
		} else if !rules.Same(old.Default, updated.Default) {
			c.refilled = append(c.refilled, c.describe(path, "the default becomes %s", updated.Default.Raw))
		}
	case updated.Default != nil && !wasRequired:
		c.filled = append(c.filled, c.describe(path, "the default %s is added", updated.Default.Raw))
		if old != nil {
			c.filledOld++
		}
	}
}
