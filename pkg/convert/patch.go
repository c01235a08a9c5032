package convert

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// patchID names a patch: a document, or a text inside one. A strategic merge patch also has the
// identity of its object, since there may be several.
type patchID struct {
	owner          *document
	inline, object string
}

func identityOf(item manifest.Item) string {
	return item.Text("kind") + "/" + item.Text("metadata", "namespace") + "/" + item.Text("metadata", "name")
}

// use is what a kustomization applies a patch to. The kind is empty if no such object was found.
type use struct {
	kind     schema.GroupVersionKind
	provider string
	// emptyDatacenter is set if the object has the key with no value, which a conversion leaves.
	emptyDatacenter bool
	// unread is a base in which the object may be.
	unread string
}

// check refuses a patch whose object would no longer fit it, or the other way round.
func (u use) check(rules machine.Rules, changes bool) error {
	switch {
	case u.kind == machine.LegacyKind() && rules.Legacy:
		return plan.Failf(reason.LegacyPatch, "it patches a legacy Machine, whose group, namespace and layout change").
			Thenf("merge the patch into the Machine, or convert the output of `kubectl kustomize`")
	case u.kind.Empty() && u.unread != "" && changes:
		return plan.Failf(reason.BaseNotRead, "its object may be in %s, which convert cannot read", u.unread).
			Thenf("once that base is converted, convert this patch without its kustomization, or edit it")
	default:
		return nil
	}
}

// mergePatch converts a strategic merge patch.
func (c *conversion) mergePatch(item manifest.Item, u use) []machine.Edit {
	own := machine.KindOf(item.Object)
	if own == machine.LegacyKind() {
		u.kind = own
	}
	kind := cmp.Or(u.kind.Kind, own.Kind, kindByShape(item.Object))
	if kind == "" {
		return nil
	}
	var change machine.Change
	var err error
	if u.kind != machine.LegacyKind() {
		provider := cmp.Or(statedProvider(item.Object), u.provider, c.guessProvider(item.Object))
		change, err = c.changeFragment(item.Where, item.Object, kind, provider)
	}
	return c.record(targetOf(item), item.Where, change, cmp.Or(err, u.check(c.rules, len(change.Edits) > 0)))
}

// inlinePatches converts the patches that are written in a kustomization, or in the objects with
// which Flux and Argo CD run kustomize.
func (c *conversion) inlinePatches(item manifest.Item) []machine.Edit {
	var edits []machine.Edit
	for _, entry := range inlineEntries(item, c.owner.File) {
		c.understood = true
		inner := &conversion{Job: c.Job, owner: c.owner, inline: entry.place()}
		var converted strings.Builder
		for _, document := range entry.documents(item.Where) {
			converted.WriteString(inner.inlineDocument(document))
		}
		if converted.String() != entry.text {
			edits = append(edits, machine.Edit{Op: machine.Set, Path: entry.path, Value: converted.String()})
		}
	}
	return edits
}

func (c *conversion) inlineDocument(document manifest.Document) string {
	described := len(c.owner.changes)
	text, err := c.rewrite(document)
	if err == nil {
		return text
	}
	c.owner.changes = c.owner.changes[:described]
	if concernsMachines(document.Text) {
		c.refuse(patchTarget(document.File), err)
	}
	return document.Text
}

// documents splits an inline patch. Its lines are not the file's, so they are not shown.
func (e patchEntry) documents(where string) []manifest.Document {
	var documents []manifest.Document
	name := fmt.Sprintf("%s (%s)", where, e.place())
	for _, document := range manifest.Split(name, e.text) {
		documents = append(documents, manifest.Document{File: name, Text: document.Text})
	}
	return documents
}
