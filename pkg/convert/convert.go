// Package convert makes the migrations' conversions in files, and changes nothing else in them.
package convert

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Job is the outcome of converting some files in memory.
type Job struct {
	files []*file
	// problems are tasks that say what could not be converted. Its text is as it was.
	problems []*plan.Task
	warnings plan.Plan
}

type file struct {
	path      string
	original  *manifest.File
	converted []manifest.Document
	changes   []plan.Step
}

// Files reads and converts the files. One that is bad, or a bad part of one, does not stop the rest.
func Files(paths []string, stdin io.Reader, rules machine.Rules) *Job {
	job := &Job{}
	for _, path := range paths {
		original, err := manifest.Read(path, stdin)
		if err != nil {
			job.fail(fileTarget(path), err)
			continue
		}
		f := &file{path: path, original: original}
		for _, document := range original.Documents {
			text, changes, err := job.document(document, rules)
			if err != nil {
				job.fail(fileTarget(original.Name), err)
			} else {
				document.Text, f.changes = text, append(f.changes, changes...)
			}
			f.converted = append(f.converted, document)
		}
		job.files = append(job.files, f)
	}
	return job
}

func fileTarget(path string) plan.Target { return plan.Target{Kind: "File", Name: path} }

func (j *Job) fail(target plan.Target, err error) {
	j.problems = append(j.problems, &plan.Task{Step: plan.Step{Target: target, Action: plan.Convert}, Problem: err})
}

func (j *Job) document(document manifest.Document, rules machine.Rules) (string, []plan.Step, error) {
	tree, err := document.Parse()
	if err != nil {
		return "", nil, err
	}
	var edits []machine.Edit
	var steps []plan.Step
	for _, item := range tree.Items {
		object := unstructured.Unstructured{Object: item.Object}
		kind := machine.KindOf(item.Object)
		target := plan.Target{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		change, err := rules.Convert(item.Object)
		if err != nil {
			j.fail(target, fmt.Errorf("%s: %w", item.Where, err))
			continue
		}
		for _, warning := range change.Warnings {
			j.warnings.Warn(fmt.Sprintf("%s: %s", item.Where, warning))
		}
		if len(change.Edits) == 0 {
			continue
		}
		if kind == machine.LegacyKind() {
			j.warnings.Warn("applying a converted legacy Machine gives it a new UID and so a new server; `kubectl machines migrate` moves one that exists")
		}
		machine.Apply(item.Object, change.Edits)
		for _, edit := range change.Edits {
			edit.Path = slices.Concat(item.Path, edit.Path)
			edits = append(edits, edit)
		}
		steps = append(steps, plan.Step{Target: target, Action: plan.Convert, Detail: change.String()})
	}
	if len(edits) == 0 {
		return document.Text, nil, nil
	}

	// The edited text counts only if it reads back as the edited values. An anchor that is
	// shared with a place that must not change is the usual reason why it does not.
	edited := document
	edited.Text, err = editText(document.Text, tree.Root, edits)
	if err == nil {
		if check, parseErr := edited.Parse(); parseErr != nil || !reflect.DeepEqual(check.Value, tree.Value) {
			err = errors.New("other values would change too")
		}
	}
	if err != nil {
		return "", nil, plan.Failf("CannotEdit", "%s: the document cannot be edited line by line: %w", tree.Items[0].Where, err).
			Thenf("write out the anchors, tags and multi-line values around the provider's settings, then %s", plan.RunAgain)
	}
	return edited.Text, steps, nil
}

// Warnings returns what the user should know about the result.
func (j *Job) Warnings() []string { return j.warnings.Warnings }

// Problems returns what could not be converted.
func (j *Job) Problems() []plan.Result {
	var results []plan.Result
	for _, task := range j.problems {
		results = append(results, task.Stopped(task.Problem))
	}
	return results
}

// Text returns all documents as one stream, in their order, with Unix line ends.
func (j *Job) Text() string {
	var stream strings.Builder
	documents := j.documents()
	for i, document := range documents {
		text := strings.ReplaceAll(document.Text, "\r\n", "\n")
		// kubectl takes a stream that starts with a brace for JSON, where --- is an error.
		if !document.Marked() && (i > 0 || (len(documents) > 1 && strings.HasPrefix(strings.TrimSpace(text), "{"))) {
			stream.WriteString("---\n")
		}
		stream.WriteString(text)
		if !strings.HasSuffix(text, "\n") {
			stream.WriteString("\n")
		}
	}
	return stream.String()
}

// Objects returns the objects of all documents that can be read, in their order.
func (j *Job) Objects() []unstructured.Unstructured {
	var objects []unstructured.Unstructured
	for _, document := range j.documents() {
		if tree, err := document.Parse(); err == nil {
			for _, item := range tree.Items {
				objects = append(objects, unstructured.Unstructured{Object: item.Object})
			}
		}
	}
	return objects
}

func (j *Job) documents() []manifest.Document {
	var documents []manifest.Document
	for _, f := range j.files {
		for _, document := range f.converted {
			if strings.TrimSpace(document.Text) != "" {
				documents = append(documents, document)
			}
		}
	}
	return documents
}
