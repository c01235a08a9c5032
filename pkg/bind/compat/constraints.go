package compat

import (
	"cmp"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

func (c *comparison) compareLimits(path string, old, updated *props) {
	tighter := func(limit string, before, after float64, upper bool) {
		if (upper && after < before) || (!upper && after > before) {
			c.tightens(path, "%s tightens to %v", limit, after)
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
		c.tightens(path, "the minimum becomes exclusive")
	}
	if updated.ExclusiveMaximum && !old.ExclusiveMaximum && ptr.Equal(old.Maximum, updated.Maximum) {
		c.tightens(path, "the maximum becomes exclusive")
	}
	if step := updated.MultipleOf; step != nil && (old.MultipleOf == nil || math.Mod(*old.MultipleOf, *step) != 0) {
		c.tightens(path, "multipleOf becomes %v", *step)
	}
}

// compareValues takes every constraint for stricter whose meaning cannot be compared with the old one's.
func (c *comparison) compareValues(path string, old, updated *props) {
	if updated.Pattern != "" && updated.Pattern != old.Pattern {
		c.tightens(path, "the pattern becomes %s", updated.Pattern)
	}
	if format := updated.Format; format != "" && format != old.Format && format != "int64" && format != "double" {
		c.tightens(path, "the format becomes %s", format)
	}
	if len(updated.Enum) > 0 {
		if len(old.Enum) == 0 {
			c.tightens(path, "an enum is added")
		} else if gone := valuesOf(old.Enum).Difference(valuesOf(updated.Enum)); len(gone) > 0 {
			c.tightens(path, "the enum loses %s", strings.Join(sets.List(gone), ", "))
		}
	}
	switch listType := ptr.Deref(updated.XListType, "atomic"); {
	case listType == "atomic":
	case listType != ptr.Deref(old.XListType, "") || !sets.New(updated.XListMapKeys...).HasAll(old.XListMapKeys...):
		c.tightens(path, "the items have to be unique in a new way")
	}
	intOrString := updated.XIntOrString && rules.Same(updated.AnyOf, []props{{Type: "integer"}, {Type: "string"}})
	if len(updated.AnyOf) > 0 && !intOrString && (len(old.AnyOf) == 0 || !hasAll(updated.AnyOf, old.AnyOf)) ||
		!hasAll(old.AllOf, updated.AllOf) ||
		len(updated.OneOf) > 0 && !rules.Same(old.OneOf, updated.OneOf) ||
		updated.Not != nil && !rules.Same(old.Not, updated.Not) {
		c.tightens(path, "allOf, anyOf, oneOf or not changes")
	}
}

func (c *comparison) compareRules(path string, old, updated *props) {
	for _, validation := range updated.XValidations {
		if !hasRule(old, validation) && judgesStored(validation) && !alwaysHolds(validation.Rule, old, updated) {
			c.tightens(path, "the rule %q is added", cmp.Or(validation.Message, oneLine(validation.Rule)))
		}
	}
}

func hasRule(schema *props, wanted apiextensionsv1.ValidationRule) bool {
	return slices.ContainsFunc(schema.XValidations, func(known apiextensionsv1.ValidationRule) bool {
		return oneLine(known.Rule) == oneLine(wanted.Rule) && ptr.Equal(known.OptionalOldSelf, wanted.OptionalOldSelf)
	})
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func valuesOf(enum []apiextensionsv1.JSON) sets.Set[string] {
	values := sets.New[string]()
	for _, value := range enum {
		values.Insert(cmp.Or(string(value.Raw), "null"))
	}
	return values
}

func hasAll(all, some []props) bool {
	return !slices.ContainsFunc(some, func(one props) bool {
		return !slices.ContainsFunc(all, func(other props) bool { return rules.Same(one, other) })
	})
}
