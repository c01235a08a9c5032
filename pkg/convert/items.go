package convert

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"hash"
	"slices"
	"strconv"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// editItems returns the text of a document with each item's edits made. An edit with no path
// removes its item.
//
// The edited text counts only if it reads back as the edited values. An anchor that is shared
// with a place that must not change is the usual reason why it does not. The values are compared
// by a hash, so that a long List is in memory only once.
func editItems(document manifest.Document, tree *manifest.Tree, editsFor func(manifest.Item) []machine.Edit) (string, error) {
	var all []machine.Edit
	wanted := sha256.New()
	for item := range tree.Items() {
		edits := editsFor(item)
		all = append(all, under(item.Path, edits)...)
		if len(edits) == 1 && len(edits[0].Path) == 0 {
			continue
		}
		for _, edit := range edits {
			apply(item.Object, edit)
		}
		digest(wanted, item)
	}
	if len(all) == 0 {
		return document.Text, nil
	}

	var err error
	document.Text, err = editText(document.Text, tree.Root, all)
	if err == nil && !readsAs(document, wanted) {
		err = errors.New("other values would change too")
	}
	if err != nil {
		return "", plan.Failf(reason.CannotEdit, "%s: the document cannot be edited line by line: %w", document.Where(), err).
			Thenf("write out the anchors, tags and multi-line values around the provider's settings, then %s", plan.RunAgain)
	}
	return document.Text, nil
}

func readsAs(document manifest.Document, wanted hash.Hash) bool {
	tree, err := document.Parse()
	if err != nil {
		return false
	}
	found := sha256.New()
	for item := range tree.Items() {
		digest(found, item)
	}
	return bytes.Equal(found.Sum(nil), wanted.Sum(nil))
}

func digest(sum hash.Hash, item manifest.Item) {
	_ = json.NewEncoder(sum).Encode(item.Object) // An item holds only what JSON has.
}

// under returns the edits with their paths made longer by a prefix.
func under(prefix []string, edits []machine.Edit) []machine.Edit {
	moved := slices.Clone(edits)
	for i := range moved {
		moved[i].Path = slices.Concat(prefix, moved[i].Path)
	}
	return moved
}

// apply is machine.Apply for a path that may lead through lists.
func apply(parent any, edit machine.Edit) {
	step, isLast := edit.Path[0], len(edit.Path) == 1
	inner := edit
	inner.Path = edit.Path[1:]
	switch parent := parent.(type) {
	case map[string]any:
		if isLast {
			machine.Apply(parent, []machine.Edit{edit})
		} else {
			apply(parent[step], inner)
		}
	case []any:
		index, _ := strconv.Atoi(step) // The path was made from this list.
		if isLast {
			parent[index] = edit.Value
		} else {
			apply(parent[index], inner)
		}
	}
}
