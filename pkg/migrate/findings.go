package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// findings is what planning has come across, for the warnings at its end.
type findings struct {
	anyPicked bool
	templates []plannedTemplate
	// replacedTypes are the server types that the run replaces anywhere, as in a Machine that has no server.
	replacedTypes []string
}

// plannedTemplate is a selected deployment, or a set that has none.
type plannedTemplate struct {
	task   *plan.Task
	before *kube.Object
	change machine.Change
}

func (f *findings) addTemplate(task *plan.Task, object *kube.Object, change machine.Change) {
	f.templates = append(f.templates, plannedTemplate{task: task, before: object, change: change})
}

// after returns the template as the run will leave it.
func (t plannedTemplate) after() *kube.Object {
	if !t.task.Runnable() {
		return t.before
	}
	return converted(t.before, t.change.Edits)
}

// changes reports whether any template gets a change of some sort.
func (f *findings) changes(sort func(machine.Change) bool) bool {
	return slices.ContainsFunc(f.templates, func(t plannedTemplate) bool { return t.task.Runnable() && sort(t.change) })
}

// warnOfOldFiles says what happens if the user's files are applied as they are.
func (m *migration) warnOfOldFiles() {
	if m.findings.changes(func(c machine.Change) bool { return c.ServerType != "" }) {
		m.plan.Warn("change the server type in your files too, with `kubectl machines convert --server-type`: " +
			"applying an old file stops its deployment from scaling")
	}
	if m.findings.changes(func(c machine.Change) bool { return c.Relocated || c.Renamed }) {
		m.plan.Warn("convert your files too, with `kubectl machines convert`: applying an old file puts datacenter beside location, " +
			"which machine-controller's webhook refuses, or providerConfig beside providerSpec")
	}
}

// warnOfWhatIsMissing keeps a wrong cluster, namespace, selector or server type from looking like success.
func (m *migration) warnOfWhatIsMissing(f *fleet) {
	switch {
	case len(m.unreadable) > 0: // What was not found may be in what could not be read.
	case !f.machineList.served && !f.legacyList.served:
		m.plan.Warn(fmt.Sprintf("found no machine-controller: the cluster does not serve machines.%s; check the context", machine.Group))
	case !m.findings.anyPicked && !m.Selection.byName():
		kinds := "Machine"
		if m.course.changesTemplates() {
			kinds = "Machine, MachineSet or MachineDeployment"
		}
		m.plan.Warn(fmt.Sprintf("found no %s %s", kinds, m.Selection.scope()))
	default:
		m.warnOfUnusedServerTypes()
	}
}

func (m *migration) warnOfUnusedServerTypes() {
	unused := sets.KeySet(m.Rules.ServerTypes).Delete(m.findings.replacedTypes...)
	for _, template := range m.findings.templates {
		serverType, _ := machine.ProviderOf(template.before.Object).Setting("serverType")
		if serverType.Secret != nil || serverType.ConfigMap != nil {
			return // It may be any type, and has a warning of its own.
		}
		unused.Delete(strings.ToLower(serverType.Value))
	}
	for _, old := range slices.Sorted(maps.Keys(unused)) {
		m.plan.Warn("no selected template has the server type " + old)
	}
}
