package migrate

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ReadBackups reads backups in any order. The rules stand in for those that a backup does not record.
// One bad file fails them all, since the others may hold only a later state of its objects.
func ReadBackups(paths []string, stdin io.Reader, rules machine.Rules) (*Archive, error) {
	archive := &Archive{
		objects:    map[types.UID][]version{},
		legacy:     map[string][]types.UID{},
		unlabelled: map[int64]bool{},
		live:       map[plan.Target]types.UID{},
	}
	var problems plan.Problems
	for _, path := range (manifest.Selection{Roots: paths}).Paths() {
		file, err := manifest.Read(path, stdin)
		if err == nil {
			reader := backupReader{archive: archive, name: file.Name, assumed: &rules}
			err = reader.read(file)
		}
		problems.Add(err)
	}
	if len(problems) == 0 && len(archive.objects) == 0 && archive.crd == nil {
		problems.Add(notABackup("%s was saved by an undo", strings.Join(paths, ", ")))
	}
	return archive, problems.Err()
}

func notABackup(format string, args ...any) error {
	return plan.Failf(reason.NotABackup, format, args...).
		Thenf("give the file that the migration named after \"Backup:\", by default machines-backup-TIME.yaml")
}

// backupReader reads one file, which may be several backups that were joined.
type backupReader struct {
	archive *Archive
	name    string
	assumed *machine.Rules

	// recorded and ofUndo are set from a backup's first comments to its last.
	recorded *machine.Rules
	ofUndo   bool
	objects  int
}

func (r *backupReader) read(file *manifest.File) error {
	for _, document := range file.Documents {
		if err := r.readDocument(document); err != nil {
			return err
		}
	}
	switch {
	case r.recorded != nil:
		return r.cutShort()
	case r.objects == 0:
		return notABackup("%s holds no objects", r.name)
	default:
		return nil
	}
}

func (r *backupReader) cutShort() error {
	return plan.Failf(reason.BackupIncomplete, "%s is cut short: it lacks the line %q", r.name, endLine).
		Thenf("get a whole copy; if its run was killed while saving it, that run changed nothing, so leave the file out")
}

// readDocument takes the comments before the document's objects, then the objects, then the comments after them.
func (r *backupReader) readDocument(document manifest.Document) error {
	parsed := false
	for _, line := range manifest.Lines(document.Text) {
		var err error
		switch line = strings.TrimRight(line, " \t\r\n"); {
		case strings.HasPrefix(line, "#"):
			err = r.readComment(line)
		case line != "" && line != "---" && !parsed:
			parsed = true
			err = r.readObjects(document)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *backupReader) readComment(line string) error {
	var id int64
	var selector string
	switch {
	case strings.HasPrefix(line, rulesPrefix):
		if r.recorded != nil {
			return r.cutShort()
		}
		rules, err := parseRules(strings.TrimPrefix(line, rulesPrefix))
		if err != nil {
			return notABackup("%s: the comment %q is damaged: %w", r.name, rulesPrefix, err)
		}
		r.recorded, r.ofUndo = &rules, false
	case line == undoLine:
		r.ofUndo = true
		r.warn("was saved by an undo, so it is left out")
	case line == endLine:
		r.recorded, r.ofUndo = nil, false
	case !r.ofUndo:
		if _, err := fmt.Sscanf(line, serverLine, &id, &selector); err != nil {
			return nil // It is some other comment.
		}
		had, err := labels.ConvertSelectorToLabelsMap(selector)
		if err == nil && !had.Has(machine.HetznerUIDLabel) {
			r.archive.unlabelled[id] = true
		}
	}
	return nil
}

func (r *backupReader) readObjects(document manifest.Document) error {
	tree, err := document.Parse()
	if err != nil {
		return err
	}
	for item := range tree.Items() {
		r.objects++
		object := &kube.Object{Object: item.Object}
		ours := !machine.KindOf(item.Object).Empty() || object.GetKind() == "Node" || object.GetName() == legacyCRD
		if !ours || object.GetUID() == "" {
			return notABackup("%s: this is not an object that a migration has saved from a cluster", item.Where)
		}
		raw, err := object.MarshalJSON()
		if err != nil {
			return notABackup("%s: %w", item.Where, err)
		}
		switch {
		case r.ofUndo:
		case r.recorded != nil:
			r.archive.add(object, raw, r.recorded, false)
		default:
			r.archive.add(object, raw, r.assumed, true)
			r.warn("does not record the flags of its migration, so this run's --only, --server-type and --datacenter stand for them")
		}
	}
	return nil
}

func (r *backupReader) warn(what string) {
	if warning := r.name + " " + what; !slices.Contains(r.archive.warnings, warning) {
		r.archive.warnings = append(r.archive.warnings, warning)
	}
}
