package convert

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// conversion is the work on one document of a file, or on a patch that is written inside it.
type conversion struct {
	*Job
	owner *document
	// inline is where the patch stands in its owner, such as patches.0.patch.
	inline string
	// understood is set once the document has turned out to be of a kind that we convert.
	understood bool
}

func (j *Job) convert(d *document) {
	c := &conversion{Job: j, owner: d}
	text, err := c.rewrite(d.Document)
	switch {
	case err == nil:
		d.converted = text
		c.warnOfLeftovers()
	case !isTemplate(d.Document, err):
		d.changes = nil
		c.refuse(fileTarget(d.File), err)
	case concernsMachines(d.Text):
		c.refuse(fileTarget(d.File), templateProblem(d.Document))
	}
}

// rewrite returns the converted text of a document.
func (c *conversion) rewrite(document manifest.Document) (string, error) {
	tree, err := document.Parse()
	if err != nil {
		return "", err
	}
	editsFor := c.item
	if operations := operationsOf(tree); operations != nil {
		edits := c.operations(operations, document.Where())
		editsFor = func(item manifest.Item) []machine.Edit { return edits[item.Path[0]] }
	}
	return editItems(document, tree, editsFor)
}

func (c *conversion) item(item manifest.Item) []machine.Edit {
	use, isPatch := c.uses[patchID{owner: c.owner, inline: c.inline, object: identityOf(item)}]
	switch {
	case isPatch || c.inline != "":
		return c.mergePatch(item, use)
	case !machine.KindOf(item.Object).Empty():
		return c.object(item)
	case isKubeOne(item):
		return c.kubeOne(item)
	default:
		return c.inlinePatches(item)
	}
}

// object converts one of machine-controller's objects. One that names no provider is a patch
// whose kustomization is not among the files.
func (c *conversion) object(item manifest.Item) []machine.Edit {
	kind := machine.KindOf(item.Object)
	if kind != machine.LegacyKind() && statedProvider(item.Object) == "" {
		return c.mergePatch(item, use{})
	}
	change, err := c.change(item.Where, item.Object)
	if kind == machine.LegacyKind() && len(change.Edits) > 0 {
		c.warnf("applying a converted legacy Machine gives it a new UID and so a new server; " +
			"`kubectl machines migrate` moves one that exists")
	}
	return c.record(targetOf(item), item.Where, change, err)
}

// change asks the rules about a whole object.
func (c *conversion) change(where string, object map[string]any) (machine.Change, error) {
	c.understood, c.foundMachines = true, true
	change, err := c.rules.Convert(object)
	for _, warning := range change.Warnings {
		c.warnf("%s: %s", where, warning)
	}
	if provider := machine.ProviderOf(object); provider.Name == machine.Hetzner && len(c.rules.ServerTypes) > 0 {
		serverType, _ := provider.Setting("serverType") // Convert has reported a malformed one.
		c.noteServerType(where, serverType.Value, change.ServerType)
	}
	return change, err
}

func (c *conversion) noteServerType(where, old, replacement string) {
	if isPlaceholder(old) {
		c.warnf("%s: the server type is %s, so --server-type leaves it; change it where that value comes from", where, old)
	}
	if replacement == "" {
		return
	}
	old = strings.ToLower(old)
	c.foundTypes[old] = true
	if from, to := architectureOf(old), architectureOf(replacement); from != to {
		c.warnf("%s is %s and %s is %s: check that the servers' image and your pods' images exist for %[4]s",
			old, from, replacement, to)
	}
}

// architectureOf goes by the name, since convert does not ask Hetzner. Its ARM types are the CAX line.
func architectureOf(serverType string) string {
	if strings.HasPrefix(serverType, "cax") {
		return "ARM"
	}
	return "x86"
}

// record notes a change, or why there can be none, and returns its edits.
func (c *conversion) record(target plan.Target, where string, change machine.Change, err error) []machine.Edit {
	if err != nil {
		c.refuse(target, fmt.Errorf("%s: %w", where, err))
		return nil
	}
	if len(change.Edits) > 0 {
		c.describe(target, change.String())
	}
	return change.Edits
}

func (c *conversion) describe(target plan.Target, detail string) {
	c.owner.changes = append(c.owner.changes, plan.Step{Target: target, Action: plan.Convert, Detail: detail})
}

func (c *conversion) refuse(target plan.Target, err error) {
	c.owner.failed = true
	c.fail(target, err)
}

func targetOf(item manifest.Item) plan.Target {
	kind := machine.KindOf(item.Object)
	if kind.Empty() {
		return patchTarget(item.Where)
	}
	object := unstructured.Unstructured{Object: item.Object}
	return plan.Target{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func patchTarget(where string) plan.Target { return plan.Target{Kind: "Patch", Name: where} }
