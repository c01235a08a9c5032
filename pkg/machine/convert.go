package machine

import (
	"fmt"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Rules says which conversions to make.
type Rules struct {
	// Legacy turns a machine.k8s.io Machine into a cluster.k8s.io one.
	Legacy bool
	// ProviderSpec renames providerConfig.
	ProviderSpec bool
	// Location turns a Hetzner datacenter into a location.
	Location bool
	// Datacenters gives the location of datacenters whose name does not tell it.
	Datacenters map[string]string
	// ServerTypes replaces Hetzner server types in templates. Its keys are in lower case.
	ServerTypes map[string]string
	// Serverless says that a Machine has no server yet, so that ServerTypes applies to it too.
	Serverless bool
}

// Change is what the rules make of one object. It is empty for one that is up to date.
type Change struct {
	Edits []Edit
	// ServerType is set if the object gets another one.
	ServerType string
	// Renamed is set if providerConfig or providerSpec takes the other's place.
	Renamed bool
	// Relocated is set if datacenter or location takes the other's place.
	Relocated bool
	Warnings  []string

	summary []string
}

func (c Change) String() string { return strings.Join(c.summary, ", ") }

func (c *Change) describe(format string, args ...any) {
	c.summary = append(c.summary, fmt.Sprintf(format, args...))
}

func (c *Change) set(n node, value any) {
	c.Edits = append(c.Edits, Edit{Op: Set, Path: n.path, Value: value})
}

func (c *Change) rename(n node, name string) {
	c.Edits = append(c.Edits, Edit{Op: Rename, Path: n.path, Name: name})
}

func (c *Change) remove(n node) {
	if n.present {
		c.Edits = append(c.Edits, Edit{Op: Remove, Path: n.path})
	}
}

// Convert works out the change to an object of any kind, and leaves the object alone. An object
// gets all of its conversions or, with an error, none.
func (r Rules) Convert(object map[string]any) (Change, error) {
	kind := KindOf(object)
	legacy := kind == LegacyKind()
	if kind.Empty() || (legacy && !r.Legacy) {
		return Change{}, nil
	}
	spec := machineSpec(object)
	if old, current := spec.child("providerConfig"), spec.child("providerSpec"); old.value != nil && current.value != nil {
		return Change{}, plan.Failf(reason.BothKeys, "it has both %s and %s", old, current).
			Thenf("remove the one that is out of date or empty, then %s", plan.RunAgain)
	}

	var change Change
	var err error
	provider := ProviderOf(object)
	if provider.Name == Hetzner && r.Location {
		err = change.toLocation(provider, r.Datacenters)
	}
	isTemplate := kind.Kind != KindMachine
	if err == nil && provider.Name == Hetzner && len(r.ServerTypes) > 0 && (isTemplate || r.Serverless) {
		err = change.toServerType(provider, r.ServerTypes, isTemplate)
	}
	switch {
	case err == nil && legacy:
		err = change.fromLegacy(object)
	case err == nil && r.ProviderSpec:
		err = change.toProviderSpec(spec)
	}
	if err != nil {
		return Change{}, err
	}
	return change, nil
}

func (c *Change) toProviderSpec(spec node) error {
	old := spec.child("providerConfig")
	if old.value == nil {
		return nil
	}
	if old.fields() == nil || old.child("cloudProvider").present {
		return malformed(old, "an object with the provider's settings under value")
	}
	c.remove(spec.child("providerSpec")) // It can only be null.
	c.rename(old, "providerSpec")
	c.Renamed = true
	c.describe("providerConfig to providerSpec")
	return nil
}

func malformed(n node, want string) error {
	return plan.Failf(reason.Malformed, "%s is not %s", n, want).Thenf("fix that field, then %s", plan.RunAgain)
}
