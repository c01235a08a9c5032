// Package compat judges what a change of a CRD means for its objects: first from the two schemas,
// and then object by object, with the API server's own pruning and validation.
//
// It is apart from the package rules so that the webhook does not carry CEL.
package compat

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

// Upgrade is what replacing a CRD's spec would mean for its objects.
type Upgrade struct {
	// Impossible are changes that the server never allows.
	Impossible []string
	// Breaking are changes that could remove stored data.
	Breaking []string
	// Stricter are changes that could make an object invalid, and that remove nothing.
	Stricter []string
	// NewDefaults are filled in when an object that lacks the field is read.
	NewDefaults []string
	// OldDefaults change or go. An object that has one only when it is read has to be stored with it first.
	OldDefaults []string
	// Dropped are the versions that go although objects may be stored in them.
	Dropped []string
	// Unserved are the versions that clients can no longer use.
	Unserved []string

	live, wanted *rules.CRD
	// compared are all passages that were looked at, and risky those that could hurt an object.
	compared, risky []passage
}

// passage is the way of an object from a version of the live CRD to one of the wanted CRD.
type passage struct {
	from, to     string
	old, updated *props
}

// Compare judges the change from a live CRD to the wanted one.
func Compare(live, wanted *rules.CRD) Upgrade {
	u := Upgrade{live: live, wanted: wanted}
	if before, after := live.Spec.Scope, wanted.Spec.Scope; before != after {
		u.Impossible = append(u.Impossible, fmt.Sprintf("the scope changes from %s to %s", before, after))
	}
	if before, after := live.Spec.Names.Kind, wanted.Spec.Names.Kind; before != after {
		u.Impossible = append(u.Impossible, fmt.Sprintf("the kind changes from %s to %s", before, after))
	}
	if live.Spec.PreserveUnknownFields {
		u.Breaking = append(u.Breaking, "spec.preserveUnknownFields is turned off")
	}
	if rules.ServedVersion(wanted) == "" && rules.ServedVersion(live) != "" {
		u.Breaking = append(u.Breaking, "no version is served any more")
	}
	for _, old := range live.Spec.Versions {
		same, kept := rules.VersionOf(wanted, old.Name)
		switch {
		case u.stored(old) && !kept:
			u.Dropped = append(u.Dropped, old.Name)
			u.Stricter = append(u.Stricter, "version "+old.Name+" is dropped, and objects may be stored in it")
		case old.Served && !same.Served:
			u.Unserved = append(u.Unserved, old.Name)
		}
	}
	for _, old := range live.Spec.Versions {
		if u.stored(old) {
			u.followStored(old)
		}
	}
	for _, old := range live.Spec.Versions {
		if same, _ := rules.VersionOf(wanted, old.Name); !u.stored(old) && same.Served {
			u.follow(old, same)
		}
	}
	if len(u.OldDefaults) > 0 && !rewritesWhole(live) {
		u.Breaking, u.OldDefaults = append(u.Breaking, u.OldDefaults...), nil
	}
	return u
}

func (u *Upgrade) stored(version rules.Version) bool {
	return slices.Contains(u.live.Status.StoredVersions, version.Name)
}

// followStored looks at every version through which the objects that are stored in one will pass.
func (u *Upgrade) followStored(old rules.Version) {
	same, kept := rules.VersionOf(u.wanted, old.Name)
	if kept {
		u.follow(old, same)
	}
	if !kept && rewritesByWebhook(u.live, u.wanted) {
		// What the webhook makes of a field cannot be known, so a version with other fields is backed up.
		storage, _ := rules.VersionOf(u.wanted, rules.StorageVersion(u.wanted))
		if !holdsAll(storage, old) {
			u.Breaking = append(u.Breaking, "only the conversion webhook can carry over the fields of version "+old.Name)
		}
		return
	}
	for _, other := range u.wanted.Spec.Versions {
		if other.Name != old.Name && (u.newlyRelabels(other) || u.rewritesThrough(other)) {
			u.follow(old, other)
		}
	}
}

// newlyRelabels reports whether stored objects will, for the first time, pass through a version
// with no conversion. That prunes whatever its schema lacks.
func (u *Upgrade) newlyRelabels(version rules.Version) bool {
	before, _ := rules.VersionOf(u.live, version.Name)
	if rules.ConvertsByWebhook(u.live) {
		before.Served, before.Storage = false, false
	}
	return !rules.ConvertsByWebhook(u.wanted) && (version.Served && !before.Served || version.Storage && !before.Storage)
}

// rewritesThrough reports whether dropping a version takes every object through this one, with no conversion.
func (u *Upgrade) rewritesThrough(version rules.Version) bool {
	return len(u.Dropped) > 0 && !rewritesByWebhook(u.live, u.wanted) &&
		(version.Storage || version.Name == rules.ServedVersion(u.wanted))
}

// rewritesByWebhook reports whether a webhook converts the objects that leave a dropped version.
// A release that is down to one version has none, but the live CRD's may know both versions.
func rewritesByWebhook(live, wanted *rules.CRD) bool {
	_, known := rules.VersionOf(live, rules.StorageVersion(wanted))
	return rules.ConvertsByWebhook(wanted) || known && rules.ConvertsByWebhook(live)
}

// rewritesWhole reports whether storing every object again, under the CRD as it is, removes nothing.
func rewritesWhole(crd *rules.CRD) bool {
	served, found := rules.VersionOf(crd, rules.ServedVersion(crd))
	storage, _ := rules.VersionOf(crd, rules.StorageVersion(crd))
	return found && !slices.ContainsFunc(crd.Status.StoredVersions, func(name string) bool {
		stored, _ := rules.VersionOf(crd, name)
		return !holdsAll(served, stored) || !holdsAll(storage, stored)
	})
}

// holdsAll reports whether a version has a place for every field of another.
func holdsAll(version, other rules.Version) bool {
	return len(compareSchemas("", rules.OpenAPI(other), rules.OpenAPI(version)).breaking) == 0
}

// Views returns the versions in which to read a CRD's objects, so that each is seen whole in one of them.
// With no conversion, an object shows in another version than its own only the fields that both have.
func Views(crd *rules.CRD) []string {
	first, _ := rules.VersionOf(crd, cmp.Or(rules.ServedVersion(crd), rules.StorageVersion(crd)))
	views := []string{first.Name}
	for _, name := range crd.Status.StoredVersions {
		stored, _ := rules.VersionOf(crd, name)
		if !rules.ConvertsByWebhook(crd) && !holdsAll(first, stored) {
			views = append(views, name)
		}
	}
	return views
}

func (u *Upgrade) follow(from, to rules.Version) {
	way := passage{from.Name, to.Name, rules.OpenAPI(from), rules.OpenAPI(to)}
	if u.live.Spec.PreserveUnknownFields {
		way.old = nil
	}
	// Projects often serve one schema under several names.
	if !rules.ConvertsByWebhook(u.live) && slices.ContainsFunc(u.compared, way.hasSchemasOf) {
		return
	}
	u.compared = append(u.compared, way)

	label := from.Name
	if from.Name != to.Name {
		label += " as " + to.Name
	}
	found := compareSchemas(label, way.old, way.updated)
	u.Breaking = append(u.Breaking, found.breaking...)
	u.Stricter = append(u.Stricter, found.stricter...)
	if u.stored(from) { // An object gets the defaults of the version that it is stored in.
		u.NewDefaults = append(u.NewDefaults, found.filled...)
		if from.Name == to.Name {
			u.OldDefaults = append(u.OldDefaults, found.refilled...)
		}
	}
	switch {
	case len(found.breaking)+len(found.stricter) == 0:
	case u.viewFor(way) == "":
		u.Breaking = append(u.Breaking, "version "+from.Name+" is not served, so its objects cannot be checked")
	default:
		u.risky = append(u.risky, way)
	}
}

func (p passage) hasSchemasOf(other passage) bool {
	return reflect.DeepEqual(p.old, other.old) && reflect.DeepEqual(p.updated, other.updated)
}

// viewFor returns the version in which the server shows the objects of a passage, or "" if there is none.
func (u *Upgrade) viewFor(way passage) string {
	switch from, _ := rules.VersionOf(u.live, way.from); {
	case from.Served:
		return from.Name
	case rules.ConvertsByWebhook(u.live):
		return ""
	default:
		return rules.ServedVersion(u.live)
	}
}
