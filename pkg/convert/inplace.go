package convert

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// InPlace returns the plan that writes the changed files back.
func (j *Job) InPlace() *plan.Plan {
	tasks := slices.Clone(j.problems)
	for _, f := range j.files {
		var changes []plan.Step
		for _, d := range f.documents {
			changes = append(changes, d.changes...)
		}
		if len(changes) > 0 {
			tasks = append(tasks, &plan.Task{
				Step:  plan.Step{Target: fileTarget(f.original.Name), Action: plan.Convert},
				Along: changes,
				Do:    f.write,
			})
		}
	}
	// Serial, since two paths may be links to one file.
	return &plan.Plan{Warnings: j.Warnings(), Stages: []plan.Stage{{Name: "Rewrite files", Serial: true, Tasks: tasks}}}
}

func (f *file) write(context.Context) error {
	now, err := manifest.Read(f.path, nil)
	converted := f.text((*document).after)
	switch {
	case err != nil:
		return err
	case joined(now.Documents) == converted:
		return plan.ErrUnchanged
	case joined(now.Documents) != joined(f.original.Documents):
		return plan.Failf(reason.Conflict, "%s changed while it was being converted", f.path).Thenf(plan.RunAgain)
	}
	data, err := f.original.Encoding.NewEncoder().Bytes([]byte(converted))
	if err == nil {
		err = replaceFile(f.path, data)
	}
	if err != nil {
		return plan.Failf(reason.Unwritable, "%w", err).Thenf("check the free space and that you may write to its directory; the file is as it was")
	}
	return nil
}

// text returns the whole file, before or after the conversion.
func (f *file) text(version func(*document) manifest.Document) string {
	var documents []manifest.Document
	for _, d := range f.documents {
		documents = append(documents, version(d))
	}
	return joined(documents)
}

func joined(documents []manifest.Document) string {
	var text strings.Builder
	for _, document := range documents {
		text.WriteString(document.Text)
	}
	return text.String()
}

// replaceFile leaves either the old content or the new, whenever it is stopped. It keeps the
// file's mode and owner, and a link stays a link.
func replaceFile(path string, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// The name does not end in .yaml, so that one left by a kill is never applied.
	temp, err := os.CreateTemp(filepath.Dir(path), ".convert-*.tmp")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	keepOwner(temp, info)
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Chmod(info.Mode().Perm()), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
