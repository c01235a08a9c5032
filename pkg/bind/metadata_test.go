package bind_test

import (
	"fmt"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func (c *cluster) release(labels, annotations string) *object {
	return with(with(c.crd("widgets"), "metadata.labels", labels), "metadata.annotations", annotations)
}

func TestLabelsAndAnnotationsFollowTheExport(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	c.install(c.release("{mine: kept}", "{example.com/release: v0}"))
	provider.publish("parts", c.release("{tier: a, early: ''}", "{example.com/release: v1, example.com/early: x}"))
	c.bind("apiexport", "provider:parts", "--adopt").Exits(0)
	metadata := func() string {
		crd := c.Get(c.crd("widgets"))
		return fmt.Sprint(crd.GetLabels(), crd.GetAnnotations())
	}
	testenv.Contains(t, metadata(), "mine:kept", "tier:a", "early: ", "example.com/release:v1", "example.com/early:x")
	c.Settled("bind", "sync")

	provider.publish("parts", c.release("{tier: a}", "{example.com/release: v2}"))
	testenv.Contains(t, c.Run("bind", "diff").Exits(1).Stdout, "-    example.com/release: v1", "+    example.com/release: v2", `-    early: ""`)
	c.bind("sync").Exits(0)
	testenv.Contains(t, metadata(), "mine:kept", "tier:a", "example.com/release:v2")
	testenv.Lacks(t, metadata(), "early")

	provider.publish("parts", c.crd("widgets"))
	c.bind("sync").Exits(0)
	testenv.Lacks(t, metadata(), "tier", "release", "published")
}

func TestAnInstallersMarksAreNotPublished(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	provider.install(c.release("{app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: parts}",
		"{meta.helm.sh/release-name: parts, kubectl.kubernetes.io/last-applied-configuration: '{}', kubectl-machines.dev/binding: other}"))
	provider.bind("publish", "parts", "--crd", c.name("widgets")).Exits(0).Says("not published: app.kubernetes.io/managed-by, meta.helm.sh/release-name")
	c.bind("apiexport", "provider:parts").Exits(0)
	crd := c.Get(c.crd("widgets"))
	testenv.Equal(t, "labels", crd.GetLabels(), map[string]string{"app.kubernetes.io/instance": "parts", "kubectl-machines.dev/bound": "true"})
	testenv.Lacks(t, fmt.Sprint(crd.GetAnnotations()), "helm", "last-applied", "other")
}

func TestAnEditByHandShows(t *testing.T) {
	c := newCluster(t)
	widgets, gadgets := c.release("{tier: a}", "{}"), schemaOf(c.crd("gadgets"))
	c.bound("parts", widgets)
	c.Merge(widgets, "metadata: {labels: {mine: kept}}")
	testenv.Equal(t, "the list after an edit that a sync keeps", c.problem(), "<none>")
	for _, patch := range []string{
		"spec: {names: {categories: [all]}}", "metadata: {labels: {tier: b}}", "metadata: {labels: {tier: null}}",
		"metadata: {labels: {kubectl-machines.dev/bound: null}}",
	} {
		c.Merge(widgets, patch)
		testenv.Equal(t, "the list after "+patch, c.problem(), "CRDEdited")
		testenv.Contains(t, c.Run("status").Exits(1).Stdout, "CRD "+widgets.GetName()+" was edited")
		c.bind("sync").Exits(0)
		testenv.Equal(t, "the list after the sync", c.problem(), "<none>")
	}

	// A schema that is not named after its content is read and compared.
	c.bind("remove", "parts").Exits(0)
	c.apply(gadgets, export("byhand", gadgets), binding("byhand")).Exits(0)
	testenv.Equal(t, "the list", c.problem(), "<none>")
	testenv.Must(t, c.Client.Update(t.Context(), versions(c.Get(c.crd("gadgets")), larger, "v1")))
	testenv.Equal(t, "the list after a field was added", c.problem(), "CRDEdited")
	c.behind("byhand", "CRDEdited", args("sync"), ".spec.shape: the field is removed")
}
