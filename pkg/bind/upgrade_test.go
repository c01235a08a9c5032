package bind_test

import (
	"fmt"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func TestAHarmlessUpgradeNeedsNoFlag(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"))
	a := c.add(c.widget("v1", "a"))
	c.Merge(c.crd("widgets"), "metadata: {labels: {team: db}}")
	c.publish("parts", versions(c.crd("widgets"), larger, "v1"), c.crd("gadgets"))
	testenv.Contains(t, c.Run("bind", "list").Stdout, "ExportChanged")
	testenv.Contains(t, c.Run("bind", "diff").Exits(1).Stdout, "+              shape:", "+  name: "+c.name("gadgets"))
	c.Proxy.Reset()
	c.bind("sync").Exits(0)
	testenv.Equal(t, "lists of objects", c.objectLists(), nil)
	c.Run("bind", "diff").Exits(0)
	c.Run("bind", "diff", "misspelt").Exits(2)
	testenv.Equal(t, "the user's label", c.Get(c.crd("widgets")).GetLabels()["team"], "db")
	c.Untouched(a)
}

func TestBreakingUpgradesAreRefused(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"))
	for cause, crd := range map[string]*object{
		"the scope changes": with(c.crd("widgets"), "spec.scope", "Namespaced"),
		"the kind changes":  with(c.crd("widgets"), "spec.names.kind", "Gizmo"),
	} {
		c.publish("parts", crd).Says(cause)
		c.behind("parts", "ExportChanged", args("sync --allow-breaking"), cause).Has("APIBinding parts failed ImpossibleChange")
	}
	for cause, fields := range map[string]string{
		".spec.colour: the field is removed": "size: {type: integer}",
		".spec.size: the type changes":       "size: {type: string}, colour: {type: string}",
	} {
		c.publish("parts", c.crd("widgets"))
		c.publish("parts", versions(c.crd("widgets"), fields, "v1"), c.crd("gadgets")).Says(cause)
		c.behind("parts", "ExportChanged", args("sync --allow-stricter"), cause).Has("APIBinding parts failed BreakingChange")
	}
	c.bind("sync", "--allow-breaking").Exits(0)
	c.Settled("bind", "sync")
}

// withTwoStoredVersions leaves the object "old" stored as v1alpha1, and publishes v1 alone.
func (c *cluster) withTwoStoredVersions() {
	c.bound("parts", versions(c.crd("widgets"), usual, "v1alpha1"))
	c.add(c.widget("v1alpha1", "old"))
	c.publish("parts", versions(c.crd("widgets"), usual, "v1alpha1", "v1"))
	c.bind("sync").Exits(0)
	testenv.Equal(c.T, "stored versions", c.status("parts").BoundResources[0].StorageVersions, args("v1 v1alpha1"))
	c.publish("parts", c.crd("widgets"))
}

func TestDroppingAStoredVersion(t *testing.T) {
	c := newCluster(t)
	c.withTwoStoredVersions()
	c.behind("parts", "ExportChanged", args("sync"), "v1alpha1 is dropped", "--allow-stricter")
	c.Settled("bind", "sync", "--allow-stricter", "--dry-run=server")
	// Each rerun gets one write further.
	for n := 2; c.KillAfter(n, "bind", "sync", "--allow-stricter"); n++ {
		c.Get(c.widget("v1", "old"))
	}
	testenv.Equal(t, "stored versions", c.status("parts").BoundResources[0].StorageVersions, args("v1"))
	testenv.Equal(t, "the object", fmt.Sprint(field(c.Get(c.widget("v1", "old")), "spec")), "map[colour:red size:3]")
	c.Settled("bind", "sync")
}

func TestSyncRepairs(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"), c.crd("gadgets"))
	before := c.Get(c.crd("widgets"))
	c.Merge(before, "spec: {names: {categories: [all]}}")
	c.Delete(c.crd("gadgets"))
	c.Eventually("the CRD is gone", func() bool { return c.holder("gadgets") == "no CRD" })
	testenv.Contains(t, c.Run("bind", "list").Stdout, "CRDMissing")
	c.bind("sync").Exits(0)
	c.holders(map[string]string{"gadgets": "parts"})
	testenv.Equal(t, "the spec", field(c.Get(before), "spec"), field(before, "spec"))
}

func TestATerminatingCRDIsWaitedFor(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"))
	stuck := c.add(with(c.widget("v1", "stuck"), "metadata.finalizers", "[example.com/hold]"))
	c.Delete(c.crd("widgets"))
	c.bind("sync").Exits(1).Has("APIBinding parts skipped WaitingForEstablished")
	c.hasConditions("parts", "Bound", "BindingUpToDate WaitingForEstablished Info")
	c.Merge(stuck, "metadata: {finalizers: null}")
	c.Eventually("the CRD is gone", func() bool { return c.holder("widgets") == "no CRD" })
	c.bind("sync").Exits(0)
}

func TestAConversionURLNeedsConsent(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", with(c.crd("widgets"), "spec.conversion", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/convert'}}}"))
	c.refused(args("apiexport parts"), "--allow-conversion-url")
	c.bind("apiexport", "parts", "--allow-conversion-url").Exits(0).Says("while that is down")
	c.Settled("bind", "sync")
}

func TestACRDThatHelmManagesIsRefused(t *testing.T) {
	c := newCluster(t)
	c.install(with(c.crd("widgets"), "metadata.annotations", "{meta.helm.sh/release-name: parts}"))
	c.publish("parts", c.crd("widgets"))
	c.refused(args("apiexport parts --adopt"), "Helm release parts")
}

func TestRemove(t *testing.T) {
	c := newCluster(t)
	c.NeedCollector()
	c.bound("parts", c.crd("widgets"))
	a := c.add(with(c.widget("v1", "a"), "metadata.finalizers", "[example.com/hold]"))
	c.add(c.widget("v1", "b"))

	c.bind("remove", "parts").Exits(0)
	c.Settled("bind", "remove", "parts")
	c.publish("stranger", c.crd("widgets"))
	c.bind("apiexport", "stranger").Exits(1).Has("APIBinding stranger failed NamingConflicts")
	c.bind("remove", "stranger", "--delete-data").Exits(0)
	c.bind("apiexport", "parts", "--name", "again").Exits(0)

	// The same binding with a new UID.
	c.Delete(binding("again"))
	c.Create(with(binding("parts"), "metadata.name", "again"))
	c.bind("sync").Exits(0)
	c.hasConditions("again", "Bound")
	c.Untouched(a)

	testenv.Contains(t, c.bind("remove", "again", "--delete-data", "--dry-run=server").Exits(0).Stdout, "with 2 objects")
	c.bind("remove", "again", "--delete-data", "--timeout=2s").Exits(1)
	c.hasConditions("again", "Bound", "BindingResourceDeleteSuccess SomeFinalizersRemain Error")
	c.Merge(a, "metadata: {finalizers: null}")
	c.bind("remove", "again", "--delete-data").Exits(0)
	c.holders(map[string]string{"widgets": "no CRD"})
	testenv.Equal(t, "the binding", c.Find(binding("again")), (*apiserver.Object)(nil))
}
