package convert

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// maxBuildSteps ends a tree of kustomizations that include one another many times over.
const maxBuildSteps = 1_000_000

// build is what kustomize makes of a kustomization, as far as machine-controller's objects go.
//
// kustomize's own library is not used: it clones remote bases, and does not tell which patch
// went to which object.
type build struct {
	path      string
	resources []resource
	// unread is a base that may have further objects, such as a remote one.
	unread string
}

// builder builds from the files as they were, or as they are after the conversion.
type builder struct {
	*Job
	version func(*document) manifest.Document
	built   map[*file]build
	// entered has the kustomizations that were begun, and is true for those still under way.
	entered map[*file]bool
	steps   int
}

// buildAll builds each given kustomization, and notes what its patches are applied to.
func (j *Job) buildAll(version func(*document) manifest.Document) []build {
	b := &builder{Job: j, version: version, built: map[*file]build{}, entered: map[*file]bool{}}
	var builds []build
	for _, f := range j.files {
		if isKustomization(f.path) {
			builds = append(builds, b.base(j.load(f.path)))
		}
	}
	return builds
}

func (b *builder) base(f *file) build {
	result, known := b.built[f]
	if !known {
		result = b.extend(build{path: f.path}, f)
		b.built[f] = result
	}
	return result
}

// extend adds a kustomization's resources to a build and applies its patches, in kustomize's
// order. A base starts from an empty build, and a component from that of the kustomization which names it.
func (b *builder) extend(result build, f *file) build {
	owner, item := b.kustomization(f)
	b.steps++
	if owner == nil || b.entered[f] || b.steps > maxBuildSteps {
		result.unread = f.path
		return result
	}
	b.entered[f] = true
	defer func() { b.entered[f] = false }()

	dir := filepath.Dir(f.path)
	for _, name := range slices.Concat(listAt(item.Object, "resources"), listAt(item.Object, "bases")) {
		added := b.resources(dir, textAt(name))
		b.steps += len(added.resources)
		result.resources = append(result.resources, added.resources...)
		result.unread = cmp.Or(result.unread, added.unread)
	}
	for _, key := range []string{"helmCharts", "generators"} {
		if len(listAt(item.Object, key)) > 0 {
			result.unread = "the " + key + " of " + f.path
		}
	}
	for _, name := range listAt(item.Object, "components") {
		if component := b.kustomizationIn(within(dir, textAt(name))); component != nil {
			result = b.extend(result, component)
		} else {
			result.unread = textAt(name)
		}
	}
	patch := func(key string) {
		for _, entry := range patchEntries(item.Object, key) {
			b.patchWith(&result, entry, owner, dir)
		}
	}
	patch("patchesStrategicMerge")
	patch("patches")
	for i, r := range result.resources {
		result.resources[i] = r.renamed(item.Object)
	}
	patch("patchesJson6902")
	b.findOldPaths(&result, item, dir)
	return result
}

// within returns the path that a kustomization in dir means.
func within(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func (b *builder) kustomizationIn(dir string) *file {
	for _, name := range KustomizationNames() {
		if f := b.load(filepath.Join(dir, name)); f != nil {
			return f
		}
	}
	return nil
}

// kustomization returns the first object of a file. The document is nil if there is none.
func (b *builder) kustomization(f *file) (*document, manifest.Item) {
	for _, d := range f.documents {
		if tree, err := b.version(d).Parse(); err == nil {
			for item := range tree.Items() {
				return d, item
			}
		}
	}
	return nil, manifest.Item{}
}

// resources reads a member of resources, which is a directory, a file or a URL.
func (b *builder) resources(dir, name string) build {
	if base := b.kustomizationIn(within(dir, name)); base != nil {
		if b.entered[base] || b.steps > maxBuildSteps {
			return build{unread: base.path}
		}
		return b.base(base)
	}
	f := b.load(within(dir, name))
	if f == nil {
		return build{unread: name}
	}
	var result build
	for _, d := range f.documents {
		tree, err := b.version(d).Parse()
		if err != nil {
			result.unread = d.Where()
			continue
		}
		for item := range tree.Items() {
			if !machine.KindOf(item.Object).Empty() {
				result.resources = append(result.resources, newResource(item.Object, d))
			}
		}
	}
	return result
}

func (b *builder) patchWith(result *build, entry patchEntry, kustomization *document, dir string) {
	if entry.text != "" {
		for _, inline := range entry.documents(kustomization.File) {
			b.patch(result, inline, patchID{owner: kustomization, inline: entry.place()}, entry.target)
		}
	} else if f := b.load(within(dir, entry.file)); f != nil {
		for _, d := range f.documents {
			b.patch(result, b.version(d), patchID{owner: d}, entry.target)
		}
	}
}

func (b *builder) patch(result *build, patch manifest.Document, id patchID, target map[string]any) {
	tree, err := patch.Parse()
	if err != nil {
		return // The conversion names it, and kustomize cannot build with it.
	}
	if operations := operationsOf(tree); operations != nil {
		b.applyTo(result, id, selector(target), func(r resource) resource { return r.operated(operations) })
		return
	}
	for item := range tree.Items() {
		id.object = identityOf(item)
		selects := selector(target)
		if target == nil {
			selects = selector(ownTarget(item))
		}
		if item.Object["$patch"] == "delete" {
			result.resources = slices.DeleteFunc(result.resources, selects)
			continue
		}
		b.applyTo(result, id, selects, func(r resource) resource { return r.merged(item.Object) })
	}
}

// applyTo patches the selected resources. A patch that serves several is converted for a Hetzner
// one, and verify finds out whether that suits the others.
func (b *builder) applyTo(result *build, id patchID, selects func(resource) bool, patched func(resource) resource) {
	known := b.uses[id]
	for i, r := range result.resources {
		if !selects(r) {
			continue
		}
		if use := r.use(); known.kind.Empty() || (known.provider != machine.Hetzner && use.provider == machine.Hetzner) {
			known = use
		}
		r.sources = appendNew(r.sources, id.owner)
		result.resources[i] = patched(r)
	}
	known.unread = cmp.Or(known.unread, result.unread)
	b.uses[id] = known
}
