package convert

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// KustomizationNames returns the names under which kustomize looks for a directory's kustomization.
func KustomizationNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

func isKustomization(path string) bool {
	return slices.Contains(KustomizationNames(), filepath.Base(path))
}

// patchEntry is a member of a list of patches. It has either a file or a text.
type patchEntry struct {
	// path leads from the kustomization to the text.
	path       []string
	file, text string
	// target is nil if the patch's own kind and name pick its object.
	target map[string]any
}

func (e patchEntry) place() string { return strings.Join(e.path, ".") }

// patchEntries reads the list of patches at a path.
func patchEntries(object map[string]any, list ...string) []patchEntry {
	var value any = object
	for _, key := range list {
		value = fieldsAt(value)[key]
	}
	var entries []patchEntry
	for i, member := range listAt(value) {
		entry := patchEntry{path: slices.Concat(list, []string{strconv.Itoa(i)})}
		text, isText := member.(string)
		switch {
		case !isText:
			entry.path = append(entry.path, "patch")
			entry.text, _ = fieldsAt(member)["patch"].(string)
			entry.file, entry.target = textAt(member, "path"), fieldsAt(member, "target")
		case strings.ContainsAny(text, "\n{"):
			entry.text = text
		default:
			entry.file = text
		}
		entries = append(entries, entry)
	}
	return entries
}

// inlineEntries returns the patches that are written in an object, if it is of a kind that has any.
func inlineEntries(item manifest.Item, file string) []patchEntry {
	var lists [][]string
	switch group, _, _ := strings.Cut(item.Text("apiVersion"), "/"); {
	case group == "kustomize.toolkit.fluxcd.io":
		lists = [][]string{{"spec", "patches"}}
	case group == "argoproj.io":
		lists = [][]string{{"spec", "source", "kustomize", "patches"}}
	case group == "kustomize.config.k8s.io", group == "", isKustomization(file):
		lists = [][]string{{"patchesStrategicMerge"}, {"patches"}, {"patchesJson6902"}}
	}
	var entries []patchEntry
	for _, list := range lists {
		entries = append(entries, patchEntries(item.Object, list...)...)
	}
	return slices.DeleteFunc(entries, func(entry patchEntry) bool { return entry.text == "" })
}

// selector returns the test of a patch's target. Names are regular expressions, and match a
// name from before any prefix too.
func selector(target map[string]any) func(resource) bool {
	pattern := func(key string) func(...string) bool {
		text := textAt(target, key)
		compiled, err := regexp.Compile("^(?:" + text + ")$")
		return func(values ...string) bool {
			return text == "" || (err == nil && slices.ContainsFunc(values, compiled.MatchString))
		}
	}
	marks := func(key string) func(labels.Set) bool {
		parsed, err := labels.Parse(textAt(target, key))
		return func(set labels.Set) bool { return err == nil && parsed.Matches(set) }
	}
	group, version, kind := pattern("group"), pattern("version"), pattern("kind")
	name, namespace := pattern("name"), pattern("namespace")
	labelled, annotated := marks("labelSelector"), marks("annotationSelector")
	return func(r resource) bool {
		return group(r.kind.Group) && version(r.kind.Version) && kind(r.kind.Kind) &&
			name(r.names...) && namespace(r.namespaces...) && labelled(r.labels) && annotated(r.annotations)
	}
}

// ownTarget returns the target of a strategic merge patch that is given none.
func ownTarget(item manifest.Item) map[string]any {
	group, _, _ := strings.Cut(item.Text("apiVersion"), "/")
	return map[string]any{
		"group":     regexp.QuoteMeta(group),
		"kind":      regexp.QuoteMeta(item.Text("kind")),
		"name":      regexp.QuoteMeta(item.Text("metadata", "name")),
		"namespace": regexp.QuoteMeta(item.Text("metadata", "namespace")),
	}
}

// marksAt returns the labels or annotations at a path.
func marksAt(value any, path ...string) labels.Set {
	set := labels.Set{}
	for key, member := range fieldsAt(value, path...) {
		set[key] = fmt.Sprint(member)
	}
	return set
}
