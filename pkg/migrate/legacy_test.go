package migrate_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func TestMoveKeepsEveryField(t *testing.T) {
	c := newLegacyCluster(t)
	legacy := mc.LegacyMachine("a")
	apiserver.With(legacy, "metadata.labels", "{team: db}")
	apiserver.With(legacy, "metadata.annotations", "{note: kept, "+hold+": someone, "+bypass+": 'true'}")
	apiserver.With(legacy, "metadata.finalizers", "[machine-delete-finalizer, machine-node-delete-finalizer, kubermatic.io/cleanup]")
	for _, path := range []string{"unknown", "spec.unknown", "status.unknown", legacyCloud + ".unknown"} {
		apiserver.With(legacy, path, "9007199254740993")
	}
	c.provision(legacy)

	c.migrate().Exits(0).Has("Machine a done")

	successor := c.Get(mc.Machine("a"))
	for _, path := range []string{"unknown", "spec.unknown", "status.unknown", "spec.providerSpec.value.cloudProviderSpec.unknown"} {
		testenv.Equal[any](t, path, apiserver.Field(successor, path), int64(9007199254740993))
	}
	testenv.Equal(t, "labels", successor.GetLabels(), legacy.GetLabels())
	testenv.Equal(t, "finalizers", successor.GetFinalizers(), legacy.GetFinalizers())
	testenv.Equal(t, "status", successor.Object["status"], legacy.Object["status"])
	testenv.Equal(t, "annotations", successor.GetAnnotations(), map[string]string{
		"note": "kept", hold: "someone",
		"kubectl-machines.dev/legacy-uid":    string(legacy.GetUID()),
		"kubectl-machines.dev/legacy-fields": `{"containerRuntime":{"name":"docker"},"roles":["Node"]}`,
	})
	c.Settled("migrate", "-n", "kube-system")
}

func TestNodeKeepsItsOtherOwnersAndNewLabels(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, node := c.provision(mc.LegacyMachine("a"))
	testenv.Equal(t, "the Node's labels at first", node.GetLabels(), nil)
	namespace := c.Get(apiserver.Parse(`{apiVersion: v1, kind: Namespace, metadata: {name: team}}`))
	c.Proxy.Before(faultproxy.On("PATCH", "/nodes/a"), func() {
		node := apiserver.With(mc.OwnedBy(c.Get(node), namespace), "metadata.labels", "{added: meanwhile}")
		testenv.Must(t, c.Client.Update(t.Context(), node))
	})

	c.migrate().Exits(0)

	testenv.Equal(t, "finalizers", c.moved(legacy).GetFinalizers(), []string{"machine-delete-finalizer", "machine-node-delete-finalizer"})
	node = c.Get(node)
	testenv.Equal(t, "label", node.GetLabels()["added"], "meanwhile")
	testenv.Equal(t, "owners", node.GetOwnerReferences(), []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: "team", UID: namespace.GetUID()}})
}

func TestNodesAreFoundByLinkNotByName(t *testing.T) {
	c := newLegacyCluster(t)
	legacy := c.Create(apiserver.Without(mc.LegacyMachine("a"), "status"))
	c.project.AddServer("a", "192.0.2.1", nil)
	stranger := c.Create(apiserver.Parse(`{apiVersion: v1, kind: Node, metadata: {name: a}}`))
	linked := c.Create(apiserver.With(mc.Node(legacy, "192.0.2.1"), "metadata.name", "other-name"))
	dependent := c.Create(mc.OwnedBy(apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: team, generateName: dependent-}}`), legacy))

	c.migrate().Exits(0)

	c.Eventually("the collector is done", func() bool { return c.Find(legacy) == nil })
	c.Untouched(stranger)
	testenv.Equal(t, "owner", c.Get(linked).GetLabels()["machine-controller/owned-by"], string(c.Get(mc.Machine("a")).GetUID()))
	testenv.Equal(t, "the dependent's owners", c.Get(dependent).GetOwnerReferences(), nil)
}

func TestOnlyLiveClusterScopedOwnersAreCopied(t *testing.T) {
	c := newLegacyCluster(t)
	namespace := c.Get(apiserver.Parse(`{apiVersion: v1, kind: Namespace, metadata: {name: team}}`))
	namespaced := c.Create(apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: team, generateName: owner-}}`))
	gone := apiserver.Parse(`{apiVersion: v1, kind: Namespace, metadata: {name: team, uid: an-earlier-one}}`)
	legacy, _ := c.provision(mc.OwnedBy(mc.OwnedBy(mc.OwnedBy(mc.LegacyMachine("a"), namespace), namespaced), gone))

	c.migrate().Exits(0).Says("will not be owned by ConfigMap " + namespaced.GetName())

	testenv.Equal(t, "owners", c.moved(legacy).GetOwnerReferences(), legacy.GetOwnerReferences()[:1])
}

func TestOneBadMachineDoesNotStopTheRest(t *testing.T) {
	c := newLegacyCluster(t)
	c.Create(apiserver.With(mc.Set(c.Create(mc.Deployment("pool")), "1"), "spec.selector", "{matchLabels: {pool: adopted}}"))
	namesake := c.Create(apiserver.With(mc.Machine("namesake"), "status", "{nodeRef: {name: another}}"))
	c.withWebhook(mc.Webhook{})
	good, _ := c.provision(mc.LegacyMachine("good"))
	bad := map[string][3]string{
		"coreos":      {"spec.providerConfig.operatingSystem", "coreos", "failed Denied"},
		"both":        {"spec.providerSpec", "{}", "failed BothKeys"},
		"secretless":  {legacyCloud + ".token.secretKeyRef.name", "absent", "failed ReferenceMissing"},
		"rejected":    {legacyCloud + ".token", "a-revoked-token", "failed TokenRejected"},
		"typo":        {"spec.providerConfig.cloudProvider", "hetzer", "failed UnknownProvider"},
		"formless":    {"spec.providerConfig", "text", "failed Malformed"},
		"finalized":   {"metadata.finalizers", "[example.com/audit]", "skipped ForeignFinalizer"},
		"adoptable":   {"metadata.labels", "{pool: adopted}", "skipped SelectedBySet"},
		"terminating": {"metadata.labels", "{}", "skipped Terminating"},
		"namesake":    {"metadata.labels", "{}", "failed NameTaken"},
	}
	before := map[string]*object{}
	for name, change := range bad {
		before[name], _ = c.provision(apiserver.With(mc.LegacyMachine(name), change[0], change[1]))
	}
	c.Delete(before["terminating"])
	before["terminating"] = c.Get(before["terminating"])
	c.Vars["HCLOUD_TOKEN"] = mc.Token // A Secret that cannot be read must not fall back on it.

	output := c.Apply("migrate", "--only", "legacy").Exits(1)

	output.Has("Machine good done", "CustomResourceDefinition machines.machine.k8s.io skipped DependencyFailed")
	c.moved(good)
	c.Untouched(namesake, before["namesake"])
	for name, change := range bad {
		output.Has("Machine " + name + " " + change[2])
		if name != "namesake" {
			c.leftAlone(before[name])
		}
		testenv.Equal(t, name+"'s server", c.project.Labels(name), map[string]string{"team": "db"})
	}
	testenv.Lacks(t, output.Stdout+output.Stderr, "a-revoked-token", mc.Token)
}

func TestRunningControllerIsRefused(t *testing.T) {
	now := func() string { return time.Now().UTC().Format(metav1.RFC3339Micro) }
	for name, sign := range map[string]func() *object{
		"Lease": func() *object {
			return controllerLease(fmt.Sprintf("holderIdentity: it, leaseDurationSeconds: 600, renewTime: %q", now()))
		},
		"Endpoints": func() *object {
			return apiserver.Parse(`{apiVersion: v1, kind: Endpoints, metadata: {namespace: kube-system, name: machine-controller,
  annotations: {control-plane.alpha.kubernetes.io/leader: '{"holderIdentity":"it","leaseDurationSeconds":600,"renewTime":%q}'}}}`, now())
		},
		"Deployment": func() *object {
			return apiserver.Parse(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: machine-controller},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newLegacyCluster(t)
			legacy, _ := c.provision(mc.LegacyMachine("a"))
			// It starts only after the plan was made.
			c.Proxy.Before(faultproxy.On("POST", "/leases"), func() { c.Create(sign()) })
			for range 2 {
				c.migrate().Exits(1).Has("Machine a skipped ControllerRunning").Says(name, "--replicas=0")
				c.leftAlone(legacy)
			}
		})
	}
	t.Run("a stale Lease is no sign", func(t *testing.T) {
		c := newLegacyCluster(t)
		c.provision(mc.LegacyMachine("a"))
		c.Create(controllerLease("holderIdentity: it, leaseDurationSeconds: 15, renewTime: '2020-01-01T00:00:00.000000Z'"))
		c.migrate().Exits(0)
	})
}

func TestRerunKnowsItsMachineAfterDefaultingAndEdits(t *testing.T) {
	c := newLegacyCluster(t)
	c.withWebhook(mc.Webhook{})
	legacy, _ := c.provision(mc.LegacyMachine("a"))
	c.Proxy.Fail(func(r faultproxy.Request) bool { return r.Method == http.MethodPut }, http.StatusForbidden)
	c.migrate().Exits(1)
	first := c.Merge(mc.Machine("a"), "metadata: {labels: {added: meanwhile}}")
	testenv.Equal(t, "hold", first.GetAnnotations()[hold], "kubectl-machines")
	testenv.Equal[any](t, "default", apiserver.Field(first, "spec.providerSpec.value.caPublicKey"), "")

	c.Proxy.Reset()
	c.migrate().Exits(0)

	successor := c.moved(legacy)
	testenv.Equal(t, "UID", successor.GetUID(), first.GetUID())
	testenv.Equal(t, "labels", successor.GetLabels(), first.GetLabels())
}

func TestUpstreamsCrashedRunIsFinished(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, _ := c.provision(mc.LegacyMachine("a"))
	left := c.Create(apiserver.With(mc.Machine("a"), "status", "{nodeRef: {name: a}}"))
	c.Proxy.Before(faultproxy.On(http.MethodPut, ""), func() {
		testenv.Equal(t, "hold during the retag", c.Get(left).GetAnnotations()[hold], "kubectl-machines")
	})

	c.migrate().Exits(0)

	testenv.Equal(t, "UID", c.moved(legacy).GetUID(), left.GetUID())
}

func TestTerminatingMachineIsNeverReleased(t *testing.T) {
	c := newLegacyCluster(t)
	c.provision(mc.LegacyMachine("a"))
	c.Proxy.Before(faultproxy.On("PATCH", "/kube-system/machines/a"), func() { c.Delete(mc.Machine("a")) })

	for range 2 {
		c.migrate().Exits(1).Has("Machine a failed Terminating")
		testenv.Equal(t, "hold", c.Get(mc.Machine("a")).GetAnnotations()[hold], "kubectl-machines")
	}
}

func TestOtherProviders(t *testing.T) {
	c := newLegacyCluster(t)
	tags := map[string]string{
		"aws": "Machine-UID=NEW", "azure": "Machine-UID=NEW", "alibaba": "machine_uid=NEW", "gce": "machine_uid=NEW",
		"openstack": "machine-uid=NEW", "opennebula": "K8S_MACHINE_UID=NEW",
		"equinixmetal": "with kubermatic-machine-controller:machine-uid:NEW", "packet": "with kubermatic-machine-controller:machine-uid:NEW",
		"digitalocean": "with NEW", "linode": "with NEW", "scaleway": "with NEW", "vultr": "with NEW",
		"vsphere": "", "nutanix": "", "kubevirt": "", "vmware-cloud-director": "", "anexia": "", "baremetal": "", "edge": "", "external": "", "fake": "",
	}
	for provider := range tags {
		c.Create(apiserver.With(mc.LegacyMachine(provider), "spec.providerConfig.cloudProvider", provider))
	}

	// Nobody can have set a tag to a UID that did not exist, so the flag releases nothing yet.
	output := c.migrate("--assume-retagged").Exits(1)

	for provider, tag := range tags {
		if tag == "" {
			output.Has("Machine " + provider + " done")
			continue
		}
		successor := c.Get(mc.Machine(provider))
		output.Has("Machine " + provider + " skipped RetagNeeded").Says(strings.ReplaceAll(tag, "NEW", string(successor.GetUID())))
		testenv.Equal(t, provider+"'s hold", successor.GetAnnotations()[hold], "kubectl-machines")
		c.Get(mc.LegacyMachine(provider))
	}
	c.migrate().Exits(1).Has("Machine aws skipped RetagNeeded")
	c.migrate("--assume-retagged", "machine/aws").Exits(0).Has("Machine aws done")
	testenv.Equal(t, "gce's hold", c.Get(mc.Machine("gce")).GetAnnotations()[hold], "kubectl-machines")
	c.migrate("--assume-retagged").Exits(0)
	for provider := range tags {
		testenv.Equal(t, provider+"'s hold", c.Get(mc.Machine(provider)).GetAnnotations()[hold], "")
	}
}

func TestLegacyCRDOutlivesALateMachine(t *testing.T) {
	c := newLegacyCluster(t)
	c.provision(mc.LegacyMachine("a"))
	var late *object
	c.Proxy.Before(faultproxy.On("DELETE", "/machines/a"), func() { late, _ = c.provision(mc.LegacyMachine("late")) })

	c.Apply("migrate").Exits(1).Has("Machine a done", "CustomResourceDefinition machines.machine.k8s.io skipped NotEmpty")
	c.leftAlone(late)

	c.Apply("migrate").Exits(0).Has("Machine late done", "CustomResourceDefinition machines.machine.k8s.io done")
	testenv.Equal(t, "the CRD", c.Find(mc.LegacyCRD()), nil)
	c.Settled("migrate")
}

func TestUnreadableNodesStopTheMove(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, _ := c.provision(mc.LegacyMachine("a"))
	c.Create(mc.Machine("independent"))
	c.Proxy.Fail(faultproxy.On("GET", "/nodes"), http.StatusForbidden)

	c.migrate().Exits(1).Has("Machine a failed Forbidden", "Machine kube-system/independent done").Says("list nodes")

	c.leftAlone(legacy)
}
