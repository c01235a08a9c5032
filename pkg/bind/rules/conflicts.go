package rules

import (
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Names are a CRD's names, with the singular and the list kind filled in.
type Names = apiextensionsv1.CustomResourceDefinitionNames

// Outline reads from a CRD or a schema the little that conflicts depend on.
type Outline struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Resource `json:"spec"`
	Status            struct {
		AcceptedNames Names `json:"acceptedNames"`
	} `json:"status"`
}

// Resource is a group and names in it.
type Resource struct {
	Group string `json:"group"`
	Names Names  `json:"names"`
}

// CRD returns the name of the resource's CRD.
func (r Resource) CRD() string { return r.Names.Plural + "." + r.Group }

// Existing is a CRD of the cluster.
type Existing struct {
	Resource
	Accepted Names
	Owner    Owner
	// Held is set if the binding that Owner names still exists, with that UID.
	Held bool
}

// Existing returns the outline of a CRD as one that no binding holds.
func (o *Outline) Existing() Existing {
	return Existing{Resource: o.Spec, Accepted: o.Status.AcceptedNames, Owner: OwnerOf(o)}
}

func (e Existing) String() string {
	switch {
	case e.Held:
		return fmt.Sprintf("CRD %s, which APIBinding %s holds", e.CRD(), e.Owner.Binding)
	case e.Owner.Identity != "":
		return fmt.Sprintf("CRD %s, which a removed binding left", e.CRD())
	default:
		return fmt.Sprintf("CRD %s, which no binding made", e.CRD())
	}
}

// Conflict is a reason for which a resource cannot be had.
type Conflict struct {
	Message string
	// Holder is the binding in the way, if it is one.
	Holder string
	// Adoptable is set if taking over the CRD would end the conflict.
	Adoptable bool
}

// Messages returns what the conflicts say.
func Messages(conflicts []Conflict) []string {
	messages := make([]string, len(conflicts))
	for i, conflict := range conflicts {
		messages[i] = conflict.Message
	}
	return messages
}

// Conflicts returns all that keeps a binding from having the wanted resources.
func Conflicts(binding Owner, adopt bool, wanted []Resource, existing []Existing) []Conflict {
	taken := newPools(existing)
	var conflicts []Conflict
	siblings := map[name]string{}
	for _, resource := range wanted {
		switch own := taken.byCRD[resource.CRD()]; {
		case own == nil, own.Held && own.Owner.Binding == binding.Binding:
		case own.Held:
			conflicts = append(conflicts, Conflict{Message: fmt.Sprintf("%s is held by APIBinding %s", resource.CRD(), own.Owner.Binding), Holder: own.Owner.Binding})
			continue
		case !adopt && (own.Owner.Identity == "" || own.Owner.Identity != binding.Identity):
			conflicts = append(conflicts, Conflict{Message: "there is already the " + own.String(), Adoptable: true})
			continue
		}
		conflicts = append(conflicts, taken.clashes(resource)...)
		for _, name := range namesOf(resource.Group, resource.Names) {
			if sibling, used := siblings[name.pooled()]; used && sibling != resource.CRD() {
				conflicts = append(conflicts, Conflict{Message: fmt.Sprintf("%s of %s is also a name of %s in the same export", name, resource.CRD(), sibling)})
				break
			}
			siblings[name.pooled()] = resource.CRD()
		}
	}
	return conflicts
}

// Clashes returns the names of a plain CRD that are taken.
func Clashes(wanted Resource, existing []Existing) []Conflict {
	return newPools(existing).clashes(wanted)
}

// name is one of a CRD's names. Within a group, the API server has one pool for kinds and list
// kinds, and another for plurals, singulars and short names.
type name struct{ group, field, text string }

func (n name) String() string { return fmt.Sprintf("the %s %q", n.field, n.text) }

func (n name) pooled() name {
	if strings.HasSuffix(n.field, "kind") {
		return name{n.group, "kind", n.text}
	}
	return name{n.group, "resource", n.text}
}

func namesOf(group string, names Names) []name {
	all := []name{{group, "plural", names.Plural}, {group, "singular", names.Singular}, {group, "kind", names.Kind}, {group, "list kind", names.ListKind}}
	for _, short := range names.ShortNames {
		all = append(all, name{group, "short name", short})
	}
	return slices.DeleteFunc(all, func(n name) bool { return n.text == "" })
}

type pools struct {
	byCRD  map[string]*Existing
	byName map[name][]*Existing
}

// newPools counts names that a CRD only asks for, too: it gets them the moment they are free.
func newPools(existing []Existing) pools {
	p := pools{byCRD: map[string]*Existing{}, byName: map[name][]*Existing{}}
	for i := range existing {
		crd := &existing[i]
		p.byCRD[crd.CRD()] = crd
		for _, name := range append(namesOf(crd.Group, crd.Names), namesOf(crd.Group, crd.Accepted)...) {
			p.byName[name.pooled()] = append(p.byName[name.pooled()], crd)
		}
	}
	return p
}

// clashes reports each other CRD once. A name that the server has accepted is safe for good.
func (p pools) clashes(wanted Resource) []Conflict {
	own := p.byCRD[wanted.CRD()]
	var accepted []name
	if own != nil {
		accepted = namesOf(own.Group, own.Accepted)
	}
	var conflicts []Conflict
	reported := map[*Existing]bool{own: true}
	for _, wish := range namesOf(wanted.Group, wanted.Names) {
		if slices.Contains(accepted, wish) {
			continue
		}
		if slices.ContainsFunc(accepted, func(n name) bool { return n.pooled() == wish.pooled() }) {
			conflicts = append(conflicts, Conflict{Message: fmt.Sprintf("%s of %s is already another of its names", wish, wanted.CRD())})
		}
		for _, other := range p.byName[wish.pooled()] {
			if !reported[other] {
				reported[other] = true
				conflict := Conflict{Message: fmt.Sprintf("%s of %s is taken by %s", wish, wanted.CRD(), other)}
				if other.Held {
					conflict.Holder = other.Owner.Binding
				}
				conflicts = append(conflicts, conflict)
			}
		}
	}
	return conflicts
}
