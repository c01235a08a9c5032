package migrate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// saveHere makes the built program save its backup where a run inside the test does.
func (c *cluster) saveHere() string {
	return "--backup=" + filepath.Join(c.Home, "machines-backup.yaml")
}

// undoArgs names every backup so far.
func (c *cluster) undoArgs(args ...string) []string {
	files, err := filepath.Glob(filepath.Join(c.Home, "machines-backup*.yaml"))
	testenv.Must(c.T, err)
	return slices.Concat([]string{"migrate", "--undo"}, files, args)
}

func (c *cluster) undo(args ...string) testenv.Output { return c.Apply(c.undoArgs(args...)...) }

// returnsTo fails the test unless the fleet is as it was, once the garbage collector is done.
func (c *cluster) returnsTo(want string) {
	c.T.Helper()
	c.Eventually("no Machine is being deleted", func() bool {
		return !slices.ContainsFunc(c.All(mc.Kind("Machine")), func(o object) bool { return o.GetDeletionTimestamp() != nil })
	})
	testenv.Equal(c.T, "state", c.state(), want)
}

// undoableFleet has one of everything, and a controller that shows no sign of life. watch checks after every write
// that the controller would neither roll the deployment nor miss a server.
func undoableFleet(t *testing.T) (c *cluster, watch func()) {
	t.Helper()
	c = newLegacyCluster(t)
	c.provision(mc.LegacyMachine("legacy"))
	deployment, set := c.deploy(mc.Deployment("pool"))
	// Once it is converted, this old set equals the deployment and has to be told apart.
	c.Create(apiserver.With(apiserver.With(mc.Set(deployment, "2"), "spec.replicas", "0"), oldCloud+".serverType", "cx23"))
	c.Create(mc.OwnedBy(mc.Machine("pool-1-waiting"), set))
	c.withController(mc.Controller{})
	return c, func() {
		c.Proxy.AfterWrite(func(after faultproxy.Request) {
			successor, legacy := c.Find(mc.Machine("legacy")), c.Find(mc.LegacyMachine("legacy"))
			if successor == nil && legacy == nil {
				t.Errorf("after %s the server has no Machine", after)
			}
			if successor != nil && successor.GetAnnotations()[hold] == "" && c.project.Labels("legacy")["machine-uid"] != string(successor.GetUID()) {
				t.Errorf("after %s the Machine is not held, and its tag is stale", after)
			}
			if successor != nil && successor.GetDeletionTimestamp() != nil && len(successor.GetFinalizers()) > 1 {
				t.Errorf("after %s the Machine is being deleted with the finalizers %s", after, successor.GetFinalizers())
			}
			if d := c.Get(deployment); apiserver.Field(d, "spec.paused") != true {
				testenv.Equal(t, fmt.Sprint("after ", after, " the unpaused template"),
					apiserver.Field(d, "spec.template.spec"), apiserver.Field(c.Get(set), "spec.template.spec"))
			}
		})
	}
}

func TestUndoThroughAKillAtEveryWrite(t *testing.T) {
	everyWrite(t, 12, func(t *testing.T, n int) bool {
		c, watch := undoableFleet(t)
		want := c.state()
		c.migrate("--server-type", "cx22=cx23").Exits(0)

		watch()
		killed := c.KillAfter(n, c.undoArgs()...)
		watch()
		c.undo().Exits(0)

		c.returnsTo(want)
		c.Settled(c.undoArgs()...)
		return killed
	})
}

// A migration that was killed is undone from its own backup, or from both once it has been finished.
func TestUndoOfAMigrationThatWasKilled(t *testing.T) {
	args := []string{"migrate", "-n", "kube-system", "--server-type", "cx22=cx23"}
	everyWrite(t, 12, func(t *testing.T, n int) bool {
		c, watch := undoableFleet(t)
		want := c.state()
		var killed bool
		for _, finished := range []bool{false, true} {
			killed = c.KillAfter(n, append(args, c.saveHere())...)
			if finished {
				c.Apply(args...).Exits(0)
			}
			if len(c.backups()) == 0 {
				continue // It was killed when it had only the Lease.
			}
			watch()
			c.undo().Exits(0)
			c.returnsTo(want)
		}
		return killed
	})
}

func TestUndoBringsBackTheCRDAndDropsAdmissionsDefaults(t *testing.T) {
	c, _ := undoableFleet(t)
	labelled, node := c.provision(apiserver.With(mc.LegacyMachine("labelled"), "metadata.annotations", "{"+hold+": someone}"))
	c.project.SetLabel("labelled", "machine-uid", string(labelled.GetUID()))
	c.Merge(node, fmt.Sprintf("metadata: {labels: {machine-controller/owned-by: %s}}", labelled.GetUID()))
	want := c.state()
	removeWebhook := c.withWebhook(mc.Webhook{})
	c.Apply("migrate", "--server-type", "cx22=cx23").Exits(0).Has("CustomResourceDefinition machines.machine.k8s.io done")
	removeWebhook()

	c.Proxy.Reset()
	c.undo("--dry-run=server").Exits(0).Has("Machine legacy planned", "MachineDeployment kube-system/pool planned")
	c.Run(c.undoArgs()...).Exits(1).Says("create CustomResourceDefinition", "providerSpec to providerConfig", "hand back Node legacy", "--yes")
	testenv.Equal(t, "writes", c.Proxy.Writes(), nil)

	// It is killed after the Lease, the templates, the Machine and the CRD.
	c.KillAfter(7, c.undoArgs()...)
	c.Get(mc.LegacyCRD())
	c.undo("--as", c.DocumentedUser("migrate")).Exits(0).Says("machines-undo-", "server type cx22 is not on sale")

	c.returnsTo(want)
	testenv.Equal(t, "labels", c.project.Labels("labelled"), map[string]string{"team": "db", "machine-uid": string(c.Get(labelled).GetUID())})
	c.StopCollector() // It is slow to notice the CRD.
}

// withOurWebhook installs and starts the plugin's own webhook. remove returns once it is out of force.
func (c *cluster) withOurWebhook() (remove func()) {
	c.PretendPodsRun()
	c.Apply("webhook", "install", "--image", "localhost/webhook:test").Exits(0)
	server := c.StartWebhook()
	server.Route()
	probe := c.Create(mc.Machine("probe"))
	edit := func(annotations string) (*object, error) {
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%s}},"spec":{"versions":{"kubelet":"1"}}}`, annotations)
		result := probe.DeepCopy()
		return result, c.Client.Patch(c.T.Context(), result, client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll)
	}
	c.Eventually("the hooks are in force", func() bool {
		_, denial := edit("")
		bypassed, err := edit(fmt.Sprintf(`%q:"true"`, bypass))
		return strings.Contains(fmt.Sprint(denial), "immutable") && err == nil && bypassed.GetAnnotations()[bypass] == ""
	})
	return func() {
		for _, configuration := range testenv.HookConfigurations() {
			c.Delete(configuration)
		}
		server.Stop()
		c.Eventually("the hooks are gone", func() bool {
			_, err := edit("")
			return err == nil
		})
	}
}

func TestUndoWithOurWebhook(t *testing.T) {
	c, _ := undoableFleet(t)
	defer c.withOurWebhook()()
	want := c.state()
	c.migrate("--server-type", "cx22=cx23").Exits(0)

	c.KillAfter(2, c.undoArgs()...) // The Lease, and the pause.
	_, err := c.TryMerge(mc.Deployment("pool"), "spec: {paused: false}")
	testenv.Contains(t, fmt.Sprint(err), "half migrated")
	c.undo("--dry-run=client").Exits(0).Says("pool is half migrated", "to finish: kubectl machines migrate --undo "+c.Home)
	c.undo().Exits(0)

	c.returnsTo(want)
}

func TestUndoKeepsLaterEditsAndRefusesThoseOfItsOwnFields(t *testing.T) {
	c := newCluster(t)
	kept, keptSet := c.deploy(mc.Deployment("kept"))
	retyped, retypedSet := c.deploy(mc.Deployment("retyped"))
	follower := c.Create(running(mc.OwnedBy(mc.Machine("retyped-1-x"), retypedSet)))
	moved, gone, anew := c.Create(running(mc.Machine("moved"))), c.Create(mc.Machine("gone")), c.Create(mc.Machine("anew"))
	served := c.Create(mc.Machine("served"))
	c.withController(mc.Controller{})
	c.migrate("--server-type", "cx22=cx23").Exits(0)
	const cloud = "spec: {providerSpec: {value: {cloudProviderSpec: {%s}}}}"
	editTemplate := func(deployment, set *object, field string) {
		c.Merge(deployment, "spec: {paused: true}")
		c.awaitController()
		c.Merge(deployment, fmt.Sprintf("spec: {template: {"+cloud+"}}", field))
		c.Merge(set, fmt.Sprintf("spec: {template: {"+cloud+"}}", field))
		c.awaitController()
		c.Merge(deployment, "spec: {paused: null}")
		c.awaitController()
	}
	editTemplate(kept, keptSet, "assignPublicIPv6: false")
	editTemplate(retyped, retypedSet, "serverType: cx33")
	c.Merge(moved, fmt.Sprintf(cloud, "location: hel1"))
	c.Delete(gone)
	c.Delete(anew)
	c.project.AddServer("served", "192.0.2.1", nil)
	c.Create(running(mc.OwnedBy(mc.Machine("kept-1-newer"), keptSet)))
	untouched := []*object{c.Get(retyped), c.Get(retypedSet), c.Get(follower), c.Get(moved), c.Create(mc.Machine("anew"))}

	c.undo().Exits(1).Has("MachineDeployment kube-system/kept done", "MachineDeployment kube-system/retyped failed ChangedSince",
		"Machine kube-system/retyped-1-x skipped DependencyFailed", "Machine kube-system/moved failed ChangedSince",
		"Machine kube-system/anew failed Replaced",
	).Says("changed serverType cx22 to serverType cx23, but now it has serverType cx33",
		"are not created again: Machine kube-system/gone\n", "keep providerSpec: Machine kube-system/kept-1-newer\n")

	c.Untouched(untouched...)
	c.notRolled(kept, keptSet, 1)
	testenv.Equal(t, "the spec", c.Get(kept).Object["spec"], apiserver.With(kept, oldCloud+".assignPublicIPv6", "false").Object["spec"])
	testenv.Equal(t, "the spec of a Machine that has got its server", c.Get(served).Object["spec"],
		apiserver.With(served, "spec.providerConfig.value.cloudProviderSpec.serverType", "cx23").Object["spec"])
}

func TestUndoRefusesAnOldFormThatIsNotAccepted(t *testing.T) {
	c := newCluster(t)
	withLocation := func(name, serverType string) *object {
		deployment := apiserver.With(renamed(mc.Deployment(name)), templateCloud+".serverType", serverType)
		return apiserver.With(apiserver.Without(deployment, templateCloud+".datacenter"), templateCloud+".location", "nbg1")
	}
	_, set := c.deploy(mc.Deployment("renamed"))
	c.Create(running(mc.OwnedBy(mc.Machine("renamed-1-x"), set)))
	c.deploy(apiserver.With(renamed(mc.Deployment("located")), templateCloud+".serverType", "cx23"))
	c.deploy(withLocation("retired", "cx22"))
	sold, soldSet := c.deploy(withLocation("sold", "cx33"))
	c.withWebhook(mc.Webhook{Retired: "cx22"})
	c.withController(mc.Controller{})
	c.migrate("--server-type", "cx22=cx23,cx33=cx23").Exits(0)
	c.Proxy.Reset()

	for _, mode := range []string{"--dry-run=client", "--dry-run=none"} {
		c.undo(mode).Exits(1).Says("admission converts it again", "cx22 is not available").Has(
			"MachineDeployment kube-system/renamed failed OldFormRefused", "Machine kube-system/renamed-1-x skipped DependencyFailed",
			"MachineDeployment kube-system/located failed OldFormRefused", "MachineDeployment kube-system/retired failed OldFormRefused")
	}

	for _, write := range c.Proxy.Writes() {
		if !strings.Contains(write.Path, "/sold") && !strings.Contains(write.Path, "/leases") {
			t.Errorf("it wrote %s", write)
		}
	}
	c.notRolled(sold, soldSet, 1)
	testenv.Equal(t, "type", c.typeOf(sold), "cx33")
	c.undo().Has("MachineDeployment kube-system/retired failed OldFormRefused")
	testenv.Equal(t, "pauses", len(c.Proxy.Requests(faultproxy.On("PATCH", "/machinedeployments/sold"))), 2)
}

func TestUndoOfSeveralMigrations(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(mc.Deployment("a"))
	c.withController(mc.Controller{})
	dir := t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name+".yaml") }
	c.migrate("--only", "provider-spec", "--backup", file("rename")).Exits(0)
	c.migrate("--server-type", "cx22=cx23", "--backup", file("first")).Exits(0)
	c.migrate("--server-type", "cx23=cx33", "--backup", file("second")).Exits(0)

	c.Apply("migrate", "--undo", file("first")).Exits(1).Has("MachineDeployment kube-system/a failed ChangedSince").Says("add its backup")
	c.Apply("migrate", "--undo", file("rename")).Exits(0)
	testenv.Equal[any](t, "the type", apiserver.Field(c.Get(deployment), oldCloud+".serverType"), "cx33")
	testenv.Equal[any](t, "the location", apiserver.Field(c.Get(deployment), oldCloud+".location"), "nbg1")
	c.Apply("migrate", "--undo", file("second"), file("first"), "--only", "legacy").Exits(0)
	testenv.Equal[any](t, "the type", apiserver.Field(c.Get(deployment), oldCloud+".serverType"), "cx22")
	testenv.Equal[any](t, "the location", apiserver.Field(c.Get(deployment), oldCloud+".location"), "nbg1")
	c.Apply("migrate", "--undo", dir).Exits(0)

	c.notRolled(deployment, set, 1)
	testenv.Equal(t, "the spec", c.Get(deployment).Object["spec"], deployment.Object["spec"])
}

// The first release wrote the same objects and server labels, but neither the run's flags nor a last line.
func TestUndoFromABackupOfTheFirstRelease(t *testing.T) {
	c, _ := undoableFleet(t)
	numbered, _ := c.deploy(apiserver.With(mc.Deployment("numbered"), oldCloud+".datacenter", `"4"`))
	c.awaitController()
	want := c.state()
	flags := []string{"--server-type", "cx22=cx23", "--datacenter", "4=fsn1"}
	c.migrate(flags...).Exits(0)
	newComments := regexp.MustCompile(`(?m)^# (To go back|Migration|End).*\n`)
	backup := c.backups()[0]
	testenv.Must(t, os.WriteFile(backup, []byte(newComments.ReplaceAllString(testenv.ReadFile(t, backup), "")), 0o600))
	c.awaitController()
	numbered = c.Get(numbered)

	c.undo().Exits(1).Says("does not record the flags", "add its flag: --server-type cx22=cx23", "add its flag: --datacenter 4=fsn1").
		Has("Machine legacy done", "MachineDeployment kube-system/pool failed ChangedSince")
	c.Untouched(numbered)
	c.undo(flags...).Exits(0)

	c.returnsTo(want)
}

func TestUndoNeedsTheBackupOfTheRunThatWasStopped(t *testing.T) {
	c := newCluster(t)
	c.deploy(mc.Deployment("a"))
	c.withController(mc.Controller{})
	c.KillAfter(2, "migrate") // Its backup is elsewhere.
	c.migrate().Exits(0)

	c.undo().Exits(1).Has("MachineDeployment kube-system/a failed BackupIncomplete")
}

func TestUndoOfARenameNeedsTheControllerStopped(t *testing.T) {
	c := newLegacyCluster(t)
	c.provision(mc.LegacyMachine("legacy"))
	c.Create(mc.Deployment("renamed"))
	c.Create(renamed(mc.Deployment("located")))
	c.migrate().Exits(0)
	c.Proxy.Reset()
	// It starts only after the plan was made.
	c.Proxy.Before(faultproxy.On("POST", "/leases"), func() {
		now := time.Now().UTC().Format(metav1.RFC3339Micro)
		c.Create(controllerLease(fmt.Sprintf("holderIdentity: it, leaseDurationSeconds: 600, renewTime: %q", now)))
	})

	c.undo().Exits(1).Says("nothing was changed: machine-controller is running", "--replicas=0")
	c.undo().Exits(1).Has("Machine legacy skipped ControllerRunning", "MachineDeployment kube-system/renamed skipped ControllerRunning",
		"MachineDeployment kube-system/located done")
}

func TestUndoRefusesLegacyMachinesThatHaveChanged(t *testing.T) {
	c := newLegacyCluster(t)
	for _, name := range []string{"good", "deleted", "deleting", "relabelled", "node-taken", "adopted", "namesake", "relocated", "finalized"} {
		c.provision(mc.LegacyMachine(name))
	}
	c.migrate().Exits(0)
	c.Eventually("the legacy Machines are gone", func() bool { return len(c.All(mc.LegacyKind())) == 0 })
	c.Merge(mc.Machine("good"), "{metadata: {labels: {added: later}}, status: {phase: Running}}")
	c.project.SetLabel("good", "added", "later")
	c.Delete(c.Merge(mc.Machine("deleted"), "metadata: {finalizers: null}"))
	c.Delete(mc.Machine("deleting"))
	c.project.SetLabel("relabelled", "machine-uid", "another")
	c.Merge(apiserver.Parse("{apiVersion: v1, kind: Node, metadata: {name: node-taken}}"), "metadata: {labels: {machine-controller/owned-by: another}}")
	testenv.Must(t, c.Client.Update(t.Context(), mc.OwnedBy(c.Get(mc.Machine("adopted")), c.Get(mc.TokenSecret()))))
	c.Create(apiserver.With(mc.LegacyMachine("namesake"), "status.nodeRef.name", "another"))
	c.Merge(mc.Machine("relocated"), "spec: {providerSpec: {value: {cloudProviderSpec: {location: hel1}}}}")
	c.Merge(mc.Machine("finalized"), "metadata: {finalizers: [example.com/audit]}")
	c.Proxy.Reset()

	c.undo().Exits(1).Says("are not created again: Machine deleted\n").Has("Machine good done", "Machine deleting skipped Terminating",
		"Machine relabelled failed ForeignServer", "Machine node-taken failed ChangedSince", "Machine adopted failed ChangedSince",
		"Machine namesake failed NameTaken", "Machine relocated failed ChangedSince", "Machine finalized skipped ForeignFinalizer")

	testenv.Equal(t, "legacy Machines", len(c.All(mc.LegacyKind())), 2)
	testenv.Equal(t, "writes: the Lease twice, and six for the good one", len(slices.DeleteFunc(c.Proxy.Writes(), faultproxy.On("PATCH", "/leases/kubectl-machines"))), 8)
	good := c.Get(mc.LegacyMachine("good"))
	testenv.Equal(t, "labels", good.GetLabels(), map[string]string{"added": "later"})
	testenv.Equal[any](t, "phase", apiserver.Field(good, "status.phase"), "Running")
	testenv.Equal(t, "the server's labels", c.project.Labels("good"), map[string]string{"team": "db", "added": "later"})
}

func TestUndoWithAnotherProvider(t *testing.T) {
	c := newLegacyCluster(t)
	legacy := c.Create(apiserver.With(mc.LegacyMachine("a"), "spec.providerConfig.cloudProvider", "aws"))
	c.migrate().Exits(1)
	c.migrate("--assume-retagged").Exits(0)

	output := c.undo("--assume-retagged").Exits(1).Has("Machine a skipped RetagNeeded")
	output.Says("Machine-UID=" + string(c.Get(legacy).GetUID()))
	testenv.Equal(t, "hold", c.Get(mc.Machine("a")).GetAnnotations()[hold], "kubectl-machines")
	c.undo("--assume-retagged").Exits(0)

	c.Eventually("the current Machine is gone", func() bool { return c.Find(mc.Machine("a")) == nil })
	testenv.Equal(t, "the spec", c.Get(legacy).Object["spec"], legacy.Object["spec"])
}

func TestMigrationFinishesAnUndoThatWasKilled(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, _ := c.provision(mc.LegacyMachine("a"))
	c.migrate().Exits(0)
	finalizers := c.moved(legacy).GetFinalizers()
	c.KillAfter(6, c.undoArgs()...)
	testenv.Equal(t, "finalizers after the kill", c.Get(mc.Machine("a")).GetFinalizers(), nil)

	c.migrate().Exits(0)

	testenv.Equal(t, "finalizers", c.moved(legacy).GetFinalizers(), finalizers)
}

func TestFilesThatAreNoWholeBackup(t *testing.T) {
	c := newCluster(t)
	machine := c.Create(mc.Machine("a"))
	c.migrate().Exits(0)
	backup := c.backups()[0]
	text := testenv.ReadFile(t, backup)
	firstPart, _, _ := strings.Cut(text, "-dc3")
	c.Proxy.Reset()

	for content, complaint := range map[string]string{
		"":                                      "holds no objects",
		firstPart:                               "is cut short",
		strings.Replace(text, `{"`, `{`, 1):     "is damaged",
		"a: [":                                  "bad.yaml:1",
		"{apiVersion: v1, kind: Secret}":        "bad.yaml:1: this is not an object that a migration has saved",
		strings.Replace(text, "uid:", "id:", 1): "not an object that a migration has saved",
	} {
		c.Apply("migrate", "--undo", backup, testenv.WriteFile(t, "bad.yaml", content)).Exits(1).Says(complaint)
	}
	c.Apply("migrate", "--undo").Exits(1).Says("--undo needs the backup file")
	c.Apply("migrate", "--undo", "absent.yaml").Exits(1).Says("absent.yaml")
	testenv.Equal(t, "requests", c.Proxy.Requests(func(faultproxy.Request) bool { return true }), nil)

	c.Stdin = "\ufeff" + strings.ReplaceAll(text+text, "\n", "\r\n")
	testenv.Lacks(t, c.Apply("migrate", "--undo", "-").Exits(0).Stderr, "does not record")
	testenv.Equal(t, "the spec", c.Get(machine).Object["spec"], machine.Object["spec"])

	c.Apply("migrate", "--undo", c.Home).Exits(0).Says("was saved by an undo, so it is left out", "Nothing to do.")
	testenv.Must(t, os.Remove(backup))
	c.Apply("migrate", "--undo", c.Home).Exits(1).Says("was saved by an undo")
}
