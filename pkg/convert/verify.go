package convert

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// verify checks that each object of each build comes out as its conversion would. If one does not,
// its base and its patches all stay as they were, since half of them converted would break the build.
func (j *Job) verify(before, after []build) {
	var all []resource
	// causes has, for each document that has to stay as it is, the kustomization that holds it back.
	causes := map[*document]string{}
	reported := map[string]bool{}
	for i, old := range before {
		all = append(all, old.resources...)
		for n, r := range old.resources[:min(len(old.resources), len(after[i].resources))] {
			err := j.compare(r, after[i].resources[n], old.path)
			if err == nil {
				continue
			}
			for _, d := range r.sources {
				causes[d] = old.path
			}
			// A document that has failed is the cause, and is named already.
			if !slices.ContainsFunc(r.sources, func(d *document) bool { return d.failed }) && !reported[err.Error()] {
				reported[err.Error()] = true
				j.fail(fileTarget(old.path), err)
			}
		}
	}
	spread(causes, all)
	j.holdBack(causes)
}

// compare returns why a resource is wrong after the conversion, or nil.
func (j *Job) compare(before, after resource, path string) error {
	switch {
	case !before.sources[0].given && !slices.ContainsFunc(before.sources, (*document).changed):
		return nil // It is not this run's business.
	case before.oldPath != nil:
		return before.oldPath
	case len(before.sources) == 1:
		return nil
	}
	cause := j.difference(before, after)
	if cause == nil {
		return nil
	}
	problem := plan.Failf(reason.BuildMismatch, "%s: %s %s would not be built right: %v", path, before.kind.Kind, before.name(), cause)
	for _, d := range before.sources {
		if !d.given && concernsMachines(d.Text) {
			return problem.Thenf("convert all of its files in one run: add -f %s, and do not exclude it", shellescape.Quote(d.File))
		}
	}
	return problem.Thenf("rewrite its patches by hand for providerSpec and location, "+
		"with one patch for each provider, then %s", plan.RunAgain)
}

func (j *Job) difference(before, after resource) error {
	got := after.object()
	left, err := j.rules.Convert(got)
	switch {
	case after.patchErr != nil && before.patchErr == nil:
		return fmt.Errorf("a patch would no longer apply: %w", after.patchErr)
	case err != nil:
		return err
	case len(left.Edits) > 0:
		return fmt.Errorf("it would still need a conversion (%s)", left)
	}
	// A build that is broken to begin with, as one that is half converted, tells nothing about what is wanted.
	want := before.object()
	change, err := j.rules.Convert(want)
	if err != nil || before.patchErr != nil {
		return nil
	}
	machine.Apply(want, change.Edits)
	if !reflect.DeepEqual(withoutEmptySettings(got), withoutEmptySettings(want)) {
		return errors.New("its provider's settings would change")
	}
	return nil
}

// withoutEmptySettings drops the settings that the controller takes for absent.
func withoutEmptySettings(object map[string]any) map[string]any {
	maps.DeleteFunc(fieldsAt(providerValue(object), "cloudProviderSpec"), func(_ string, value any) bool { return isEmpty(value) })
	return object
}

// spread adds the documents that are built together with one whose change is held back.
func spread(causes map[*document]string, resources []resource) {
	isHeld := func(d *document) bool { return causes[d] != "" && d.changed() }
	for count := -1; count != len(causes); {
		count = len(causes)
		for _, r := range resources {
			held := slices.IndexFunc(r.sources, isHeld)
			for _, d := range r.sources {
				if held >= 0 && causes[d] == "" {
					causes[d] = causes[r.sources[held]]
				}
			}
		}
	}
}

func (j *Job) holdBack(causes map[*document]string) {
	for _, f := range j.files {
		for _, d := range f.documents {
			if causes[d] == "" || !d.changed() {
				continue
			}
			d.converted, d.changes = d.Text, nil
			j.fail(fileTarget(f.path), plan.Skipf(reason.HeldBack, "%s: converting it now would break the build of %s", d.Where(), causes[d]).
				Thenf("fix what has failed, then %s", plan.RunAgain))
		}
	}
}
