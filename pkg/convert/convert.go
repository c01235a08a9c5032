// Package convert makes the migrations' conversions in files, and changes nothing else in them.
package convert

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Job is the outcome of converting some files in memory.
type Job struct {
	rules machine.Rules
	// files are the ones that the user gave, and given has each of their documents once.
	files []*file
	given []*document
	// loaded also has the files that kustomizations name, by their real path.
	loaded map[string]*file
	// uses says what kustomizations apply each patch to.
	uses map[patchID]use

	// problems are tasks that say what could not be converted. Its text is as it was.
	problems []*plan.Task
	warnings []string
	warned   map[string]bool
	// foundMachines and foundTypes tell a mistaken path or flag from files that are up to date.
	foundMachines bool
	foundTypes    map[string]bool
}

type file struct {
	path      string
	original  *manifest.File
	documents []*document
}

type document struct {
	// Document is as it was read.
	manifest.Document
	// given is false for one that is only read, since a kustomization names its file.
	given     bool
	converted string
	changes   []plan.Step
	failed    bool
}

func (d *document) before() manifest.Document { return d.Document }

func (d *document) after() manifest.Document {
	after := d.Document
	after.Text = d.converted
	return after
}

func (d *document) changed() bool { return d.converted != d.Text }

// Read loads the files. One that cannot be read does not stop the rest.
func Read(paths []string, stdin io.Reader) *Job {
	job := &Job{loaded: map[string]*file{}, uses: map[patchID]use{}, warned: map[string]bool{}, foundTypes: map[string]bool{}}
	for _, path := range paths {
		job.add(path, stdin)
	}
	return job
}

// Size returns the length of the files' text.
func (j *Job) Size() (bytes int64) {
	for _, d := range j.given {
		bytes += int64(len(d.Text))
	}
	return bytes
}

// Convert makes the conversions in memory. A bad part of a file stops only what kustomize builds
// together with it.
func (j *Job) Convert(rules machine.Rules) {
	j.rules = rules
	builds := j.buildAll((*document).before)
	for _, d := range j.given {
		j.convert(d)
	}
	j.verify(builds, j.buildAll((*document).after))
	j.warnOfAbsences()
}

func (j *Job) add(path string, stdin io.Reader) {
	original, err := manifest.Read(path, stdin)
	switch same := j.loaded[realPath(path)]; {
	case err != nil:
		j.fail(fileTarget(path), err)
	case same != nil: // A link has led to it before.
		j.files = append(j.files, &file{path: path, original: original, documents: same.documents})
	default:
		f := j.keep(path, original, true)
		j.files = append(j.files, f)
		j.given = append(j.given, f.documents...)
	}
}

// load returns a file that a kustomization names, or nil if it is not on this computer.
func (j *Job) load(path string) *file {
	if f := j.loaded[realPath(path)]; f != nil {
		return f
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || path == manifest.Stdin {
		return nil
	}
	original, err := manifest.Read(path, nil)
	if err != nil {
		return nil
	}
	return j.keep(path, original, false)
}

func (j *Job) keep(path string, original *manifest.File, given bool) *file {
	f := &file{path: path, original: original}
	for _, read := range original.Documents {
		f.documents = append(f.documents, &document{Document: read, given: given, converted: read.Text})
	}
	j.loaded[realPath(path)] = f
	return f
}

// realPath is the same for all ways to name a file.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path
}

func fileTarget(path string) plan.Target { return plan.Target{Kind: "File", Name: path} }

func (j *Job) fail(target plan.Target, err error) {
	j.problems = append(j.problems, &plan.Task{Step: plan.Step{Target: target, Action: plan.Convert}, Problem: err})
}

func (j *Job) warnf(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !j.warned[warning] {
		j.warned[warning] = true
		j.warnings = append(j.warnings, warning)
	}
}

func (j *Job) warnOfAbsences() {
	if len(j.problems) > 0 {
		return // What was looked for may be in a file that could not be read.
	}
	if !j.foundMachines {
		j.warnf("found no Machine, MachineSet or MachineDeployment, no patch for one and no KubeOne worker in %s",
			plan.Count(len(j.files), "file"))
		return
	}
	for _, serverType := range slices.Sorted(maps.Keys(j.rules.ServerTypes)) {
		if !j.foundTypes[serverType] {
			j.warnf("found no Hetzner template in which the server type %s is written", serverType)
		}
	}
}

// Warnings returns what the user should know about the result.
func (j *Job) Warnings() []string { return j.warnings }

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

// Objects returns the objects of all documents in their order, and the places of the templates,
// which have none.
func (j *Job) Objects() (objects []unstructured.Unstructured, templates []string) {
	for _, document := range j.documents() {
		tree, err := document.Parse()
		if isTemplate(document, err) {
			templates = append(templates, document.Where())
		}
		if err != nil {
			continue
		}
		for item := range tree.Items() {
			objects = append(objects, unstructured.Unstructured{Object: item.Object})
		}
	}
	return objects, templates
}

func (j *Job) documents() []manifest.Document {
	var documents []manifest.Document
	for _, f := range j.files {
		for _, d := range f.documents {
			if strings.TrimSpace(d.converted) != "" {
				documents = append(documents, d.after())
			}
		}
	}
	return documents
}
