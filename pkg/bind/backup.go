package bind

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// backupAnnotation is on a CRD while its objects are being rewritten, and names the file that has them as they were.
const backupAnnotation = "kubectl-machines.dev/backup"

const backupHeader = `# Objects from before "kubectl machines bind --allow-breaking". Go back to the old schema, then run:
#   kubectl apply --server-side --force-conflicts -f THIS-FILE
#   kubectl apply --server-side --force-conflicts --subresource=status -f THIS-FILE
`

// backupTask returns the task that saves the objects of all CRDs that break, or nil. Their bindings wait for it.
func (p *planner) backupTask() *plan.Task {
	task := &plan.Task{Step: plan.Step{Target: plan.Target{Kind: "Backup", Name: "objects"}, Action: plan.Create}}
	var resources []*resource
	var names []string
	for _, b := range p.binders {
		for _, r := range b.resources {
			if r.verdict == Breaking && mayHaveObjects(r.live) && b.task.Runnable() {
				resources, names = append(resources, r), append(names, r.live.Name)
				b.task.Needs = append(b.task.Needs, task)
			}
		}
	}
	if len(resources) == 0 {
		return nil
	}
	task.Detail = "every object of " + plan.Listed(names, ", ") + ", in " + cmp.Or(p.Backup, "a new file")
	task.Do = func(ctx context.Context) error {
		path, err := p.saveBackup(ctx, resources)
		if err == nil {
			task.Along = []plan.Step{{Target: plan.Target{Kind: "File", Name: path}, Action: plan.Create}}
		}
		return err
	}
	return task
}

// saveBackup returns the file's path. With no objects to save, it leaves no file.
func (p *planner) saveBackup(ctx context.Context, resources []*resource) (string, error) {
	file, err := newBackupFile(p.Backup)
	if err != nil {
		return "", backupError(err)
	}
	defer file.discard()
	out := bufio.NewWriter(file) // It keeps its first error for Flush.
	_, _ = out.WriteString(backupHeader)
	total := 0
	for _, r := range resources {
		saved, err := p.saveObjects(ctx, out, r)
		if err != nil {
			return "", fmt.Errorf("save the objects of %s: %w", r.live.Name, err)
		}
		total += saved
	}
	if total == 0 {
		return "", plan.ErrUnchanged
	}
	if err := out.Flush(); err != nil {
		return "", backupError(err)
	}
	path, err := file.keep()
	if err != nil {
		return "", backupError(err)
	}
	p.Note("Backup: " + path)
	for _, r := range resources {
		r.savedIn = cmp.Or(r.earlierBackup(), filepath.Base(path))
	}
	return path, nil
}

func backupError(err error) error {
	return plan.Failf(reason.BackupFailed, "the backup could not be saved: %w", err).
		Thenf("give --backup a file in a directory that you can write to")
}

// earlierBackup returns the file of a run that stopped while it made this very change, or "".
func (r *resource) earlierBackup() string {
	if r.live == nil || r.live.Annotations[backupAnnotation] == "" || !rules.Same(r.live.Spec, interimSpec(r)) {
		return ""
	}
	return r.live.Annotations[backupAnnotation]
}

func (p *planner) saveObjects(ctx context.Context, out io.Writer, r *resource) (saved int, err error) {
	if err := p.serveViews(ctx, r); err != nil {
		return 0, err
	}
	wanted := r.objectsToSave()
	var encodeErr error
	err = eachWhole(ctx, p.client, r.live, func(object *kube.Object) {
		if !wanted(types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}) {
			return
		}
		document, err := yaml.Marshal(withoutServerFields(object))
		encodeErr = cmp.Or(encodeErr, err)
		_, _ = fmt.Fprintf(out, "---\n%s", document)
		saved++
	})
	return saved, cmp.Or(err, encodeErr)
}

// objectsToSave picks all objects, unless a stopped run has already rewritten some. Its file has those as they were.
// The ones that still have something to lose are whole, and are saved again in case that file is out of reach.
func (r *resource) objectsToSave() func(types.NamespacedName) bool {
	if r.earlierBackup() == "" {
		return func(types.NamespacedName) bool { return true }
	}
	whole := map[types.NamespacedName]bool{}
	for _, object := range r.survey.affected {
		whole[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = object.loses()
	}
	return func(key types.NamespacedName) bool { return whole[key] }
}

// withoutServerFields returns the object as kubectl can apply it, whether it still exists or not.
func withoutServerFields(object *kube.Object) map[string]any {
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink",
		"deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	return object.Object
}

// serveViews serves the versions without which some objects cannot be read whole. The new spec replaces that.
func (p *planner) serveViews(ctx context.Context, r *resource) error {
	views, patch := compat.Views(r.live), kube.NewPatch(r.live)
	for i, version := range r.live.Spec.Versions {
		if !version.Served && slices.Contains(views, version.Name) {
			patch.Set(true, "spec", "versions", strconv.Itoa(i), "served")
		}
	}
	if patch.Empty() {
		return nil
	}
	live, err := p.client.CRDs().Patch(ctx, patch)
	if err != nil {
		return err
	}
	r.live = live
	return awaitDiscovery(ctx, p.client, []*rules.CRD{live})
}
