package compat

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Harm is what a change does to one field of an object.
type Harm struct {
	Field string `json:"field"`
	// Lost is set if the value is removed. Otherwise it stays, and is invalid.
	Lost    bool   `json:"lost"`
	Message string `json:"message"`
}

func (h Harm) String() string {
	if h.Lost {
		return "loses " + h.Field
	}
	return h.Field + " becomes invalid: " + h.Message
}

// Checker finds what an upgrade does to objects that are read in one version of the live CRD.
type Checker struct {
	Version string
	gates   []gate
}

// gate is a version of the wanted CRD that objects have to pass.
type gate struct {
	apiVersion string
	updated    *validator
	// old is needed only once an object fails.
	old func() (*validator, error)
}

// Checkers returns one for each version whose objects have to be looked at.
func (u Upgrade) Checkers() ([]*Checker, error) {
	var checkers []*Checker
	for _, way := range u.risky {
		old, updated := cmp.Or(way.old, anything()), cmp.Or(way.updated, anything())
		compiled, err := newValidator(updated, old)
		if err != nil {
			return nil, fmt.Errorf("compile version %s of %s: %w", way.to, u.wanted.Name, err)
		}
		view := u.viewFor(way)
		i := slices.IndexFunc(checkers, func(c *Checker) bool { return c.Version == view })
		if i < 0 {
			i, checkers = len(checkers), append(checkers, &Checker{Version: view})
		}
		checkers[i].gates = append(checkers[i].gates, gate{
			apiVersion: u.wanted.Spec.Group + "/" + way.to,
			updated:    compiled,
			old:        sync.OnceValues(func() (*validator, error) { return newValidator(old, updated) }),
		})
	}
	return checkers, nil
}

// Check returns the fields that the object would lose, and those that would become invalid.
func (c *Checker) Check(ctx context.Context, object map[string]any) []Harm {
	var harms []Harm
	for _, gate := range c.gates {
		harms = append(harms, gate.check(ctx, object)...)
	}
	return Distinct(harms)
}

// Distinct sorts harms, with losses first, and leaves out repeats.
func Distinct(harms []Harm) []Harm {
	slices.SortFunc(harms, func(a, b Harm) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(harms)
}

func rank(harm Harm) int {
	if harm.Lost {
		return 0
	}
	return 1
}

func (g gate) check(ctx context.Context, object map[string]any) []Harm {
	stored := g.updated.read(object)
	harms := losses(nil, object, stored)
	stored["apiVersion"] = g.apiVersion
	invalid := g.updated.validate(ctx, stored)
	if len(invalid) == 0 {
		return harms
	}
	// An earlier change may have left the object invalid in the same way. A schema from before
	// Kubernetes 1.16 may not compile, and then every fault counts.
	var before []Harm
	if old, err := g.old(); err == nil {
		before = old.validate(ctx, object)
	}
	return append(harms, slices.DeleteFunc(invalid, func(harm Harm) bool { return slices.Contains(before, harm) })...)
}

// validator does to an object what the API server does.
type validator struct {
	structural *schema.Structural
	openAPI    validation.SchemaValidator
	rules      *cel.Validator
}

// newValidator prunes by the whole of a schema, and validates where that differs from another.
func newValidator(own, other *props) (*validator, error) {
	whole, _ := withNewRules(other, own)
	var internalWhole, internalPart apiextensions.JSONSchemaProps
	err := cmp.Or(
		apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(whole, &internalWhole, nil),
		apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(changedPart(other, own), &internalPart, nil),
	)
	if err != nil {
		return nil, err
	}
	structural, err := schema.NewStructural(&internalWhole)
	if err != nil {
		return nil, err
	}
	openAPI, _, err := validation.NewSchemaValidator(&internalPart)
	if err != nil {
		return nil, err
	}
	return &validator{structural, openAPI, cel.NewValidator(structural, true, celconfig.PerCallLimit)}, nil
}

// read returns a copy of the object as the server would read it from storage.
func (v *validator) read(object map[string]any) map[string]any {
	stored := runtime.DeepCopyJSON(object)
	pruning.Prune(stored, v.structural, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(stored, v.structural)
	_ = objectmeta.Coerce(nil, stored, v.structural, false, true) // It drops what is invalid, which shows as a loss.
	defaulting.Default(stored, v.structural)
	return stored
}

// validate judges the object as in an update that changes nothing, with no allowance for what was there before.
func (v *validator) validate(ctx context.Context, object map[string]any) []Harm {
	broken, _ := v.rules.Validate(ctx, nil, v.structural, object, object, celconfig.RuntimeCELCostBudget)
	var harms []Harm
	for _, fault := range slices.Concat(
		validation.ValidateCustomResource(nil, object, v.openAPI),
		objectmeta.Validate(ctx, nil, object, v.structural, false),
		listtype.ValidateListSetsAndMaps(nil, v.structural, object),
		broken,
	) {
		harms = append(harms, harmOf(fault))
	}
	return harms
}

// harmOf leaves out the value, which may be large or secret.
func harmOf(fault *field.Error) Harm {
	path := strings.TrimPrefix(fault.Field, "<nil>")
	message := strings.TrimPrefix(fault.Detail, path+" in body ")
	if strings.HasPrefix(message, "must be of type ") {
		message, _, _ = strings.Cut(message, ":")
	}
	return Harm{Field: "." + path, Message: cmp.Or(message, strings.ToLower(fault.Type.String()))}
}

// losses returns the outermost fields of before that after lacks. A null that a default replaces is one.
func losses(path *field.Path, before, after any) []Harm {
	lost := func(path *field.Path) Harm {
		return Harm{Field: "." + path.String(), Lost: true, Message: "it is removed"}
	}
	var harms []Harm
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for name, member := range before {
			if kept, found := fields[name]; found {
				harms = append(harms, losses(path.Child(name), member, kept)...)
			} else {
				harms = append(harms, lost(path.Child(name)))
			}
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			return []Harm{lost(path)}
		}
		for i := range before {
			harms = append(harms, losses(path.Index(i), before[i], items[i])...)
		}
	default:
		if before != after {
			return []Harm{lost(path)}
		}
	}
	return harms
}
