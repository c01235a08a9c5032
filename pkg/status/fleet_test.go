package status_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-machines/kubectl-machines/pkg/fleet"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/status"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// The tests here are of both status and list, which share pkg/fleet and a control plane.

type object = apiserver.Object

const cloudSpec = "spec.template.spec.providerSpec.value.cloudProviderSpec"

type cluster struct {
	*testenv.Env
	project *fakehetzner.Project
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Env: suite.Named(t, "fleet")}
	crds, err := mc.CRDs()
	testenv.Must(t, err)
	for _, crd := range crds {
		if c.Find(crd) == nil {
			_, err := c.InstallCRD(t.Context(), crd)
			testenv.Must(t, err)
		}
	}
	for _, kind := range []string{"MachineDeployment", "MachineSet", "Machine"} {
		testenv.Must(t, c.Purge(t.Context(), mc.Kind(kind)))
	}
	testenv.Must(t, c.Purge(t.Context(), corev1.SchemeGroupVersion.WithKind("Node")))
	c.Ensure(mc.TokenSecret())
	c.project = c.Cloud.Project(mc.Token)
	return c
}

func deployment(name, serverType string, replicas int) *object {
	d := apiserver.Without(mc.Deployment(name), "spec.template.spec.providerConfig")
	apiserver.With(d, "spec.replicas", fmt.Sprint(replicas))
	return apiserver.With(d, "spec.template.spec.providerSpec.value", fmt.Sprintf(`{cloudProvider: hetzner, cloudProviderSpec:
  {serverType: %s, location: nbg1, token: {secretKeyRef: {namespace: kube-system, name: hetzner, key: token}}}}`, serverType))
}

// deploy creates a deployment, and returns its set.
func (c *cluster) deploy(d *object) *object { return c.Create(mc.Set(c.Create(d), "1")) }

// waiting creates a Machine of the set, which has no Node.
func (c *cluster) waiting(set *object, name string) *object {
	m := mc.OwnedBy(mc.Machine(name), set)
	m.SetNamespace(set.GetNamespace())
	m.Object["spec"] = apiserver.Field(set, "spec.template.spec")
	return c.Create(m)
}

// running creates a Machine of the set, and its Node.
func (c *cluster) running(set *object, name string) *object {
	c.Create(testenv.Node(name, "192.0.2.1"))
	return c.Merge(c.waiting(set, name), fmt.Sprintf("status: {nodeRef: {name: %s}, addresses: [{address: 192.0.2.1}]}", name))
}

// event records what machine-controller's recorder would, some seconds from now.
func (c *cluster) event(about *object, seconds int, kind, reason, message string) {
	c.Create(apiserver.Parse(`{apiVersion: v1, kind: Event, metadata: {namespace: %[1]s, name: %[2]s.%[3]s},
  involvedObject: {apiVersion: cluster.k8s.io/v1alpha1, kind: %[4]s, namespace: %[1]s, name: %[2]s, uid: %[5]q},
  source: {component: machine-controller}, count: 1, lastTimestamp: %[6]q, type: %[7]s, reason: %[8]s, message: %[9]q}`,
		about.GetNamespace(), about.GetName(), rand.String(8), about.GetKind(), about.GetUID(),
		time.Now().Add(time.Duration(seconds)*time.Second).UTC().Format(time.RFC3339), kind, reason, message))
}

// machinesAre checks status's exit status, its part for Machines, and each problem and warning as "NAME REASON".
func (c *cluster) machinesAre(exit int, state status.State, want ...string) status.Status {
	c.T.Helper()
	var document struct{ Status status.Status }
	testenv.Must(c.T, json.Unmarshal([]byte(c.Run("status", "-o", "json").Exits(exit).Stdout), &document))
	var got []string
	for _, problem := range document.Status.Problems {
		got = append(got, problem.Target.Name+" "+problem.Reason)
	}
	for _, warning := range document.Status.Warnings {
		got = append(got, "warning: "+warning.Target.Name+" "+warning.Reason)
	}
	testenv.Equal(c.T, "problems", got, want)
	testenv.Equal(c.T, "state", document.Status.Parts[1].State, state)
	return document.Status
}

// rows returns the table of a listing with single spaces.
func rows(output testenv.Output) []string {
	var all []string
	for line := range strings.Lines(output.Stdout) {
		all = append(all, strings.Join(strings.Fields(line), " "))
	}
	return all
}

func TestList(t *testing.T) {
	c := newCluster(t)
	c.Run("list").Exits(0).Says("No MachineDeployments or Machines found.")
	web := c.deploy(apiserver.With(deployment("web", "cx23", 2), "metadata.labels.team", "front"))
	c.running(web, "web-a")
	c.Merge(c.waiting(web, "web-b"), "metadata: {labels: {canary: a}}")
	other := apiserver.With(deployment("aws", "a", 0), "spec.template.spec.providerSpec.value",
		"{cloudProvider: aws, cloudProviderSpec: {instanceType: t3.small, region: eu-west-1, availabilityZone: eu-west-1a}}")
	other.SetNamespace("default")
	c.deploy(apiserver.With(other, "spec.paused", "true"))
	c.Create(apiserver.With(testenv.Node("alone", "192.0.2.2"), "status.conditions", "[{type: Ready, status: Unknown, message: gone}]"))
	c.Create(apiserver.With(mc.Machine("alone"), "status", "{nodeRef: {name: alone}, versions: {kubelet: v1.33.0}}"))

	c.Proxy.Reset()
	want := []string{
		"default md/aws 0/0,Paused <none> t3.small eu-west-1a v1.34.3 <none>",
		"kube-system machine/alone NotReady alone cx22 nbg1 v1.33.0 NotReady",
		"kube-system md/web 1/2 <none> cx23 nbg1 v1.34.3 <none>",
		"kube-system machine/web-a Ready web-a cx23 nbg1 v1.34.3 <none>",
		"kube-system machine/web-b Provisioning <none> cx23 nbg1 v1.34.3 <none>",
	}
	list := func(args ...string) testenv.Output {
		return c.Run(append([]string{"list", "--no-headers"}, args...)...).Exits(0)
	}
	testenv.Equal(t, "all", rows(list("--as="+c.DocumentedUser("list"))), want)
	testenv.Equal(t, "requests to Hetzner", len(c.Proxy.Requests(faultproxy.On(http.MethodGet, "/server_types"))), 1)
	testenv.Equal(t, "a namespace", rows(list("-n", "default")), want[:1])
	testenv.Equal(t, "-A", rows(list("-n", "default", "-A")), want)
	testenv.Equal(t, "a deployment's label", rows(list("-l", "team=front")), want[2:])
	testenv.Equal(t, "a Machine's label", rows(list("-l", "canary")), []string{want[2], want[4]})
	testenv.Contains(t, rows(list("-o", "wide"))[3], "hetzner web-1 192.0.2.1")
	list("-n", "kube-sys", "-l", "a=b").Says("found with the labels a=b in namespace kube-sys")
	c.Run("list", "-l", "a in").Exits(1).Says("--selector", "next: ")
	testenv.Contains(t, c.Run("list").Exits(0).Stdout, "NAMESPACE", "Machine kube-system/alone: its Node takes no pods: gone")
	testenv.Contains(t, c.Run("__complete", "list", "-o", "w").Stdout, "wide\n")

	var document struct{ Items []fleet.Item }
	encoded := list("-o", "json").Stdout
	testenv.Must(t, json.Unmarshal([]byte(encoded), &document))
	testenv.Equal(t, "replicas", *document.Items[2].Replicas, fleet.Replicas{Wanted: 2, Current: 2, Ready: 1})
	testenv.Equal(t, "the first Machine's Node", document.Items[2].Machines[0].Node, "web-a")
	testenv.Lacks(t, encoded, mc.Token)
	testenv.Contains(t, list("-o", "yaml", "-l", "a=b").Stdout, "items: []", "kind: FleetList")
	testenv.Equal(t, "writes", c.Proxy.Writes(), nil)
}

func TestAMachineThatCannotGetAServer(t *testing.T) {
	c := newCluster(t)
	set := c.deploy(deployment("web", "cx23", 2))
	c.event(c.running(set, "old"), 0, "Warning", "ReconcilingError", "a conflict that has passed")
	m := c.waiting(set, "new")
	c.machinesAre(0, status.Pending)

	const cause = "failed to create machine at cloudprovider, due to failed to create server: error during placement"
	c.event(m, 2, "Warning", "ReconcilingError", cause+"\x1b[2J")
	c.event(m, 1, "Warning", "ReconcilingError", "an earlier failure")
	c.machinesAre(1, status.Unhealthy, "new MachineError")
	testenv.Contains(t, c.Run("status").Stdout, "1 of 2 have a Node", cause+`\x1b[2J`)
	testenv.Contains(t, c.Run("list").Exits(0).Stdout, "Failing", cause, "kubectl describe machines.cluster.k8s.io new -n kube-system")

	// The Warnings stay for an hour, after a success and after the Machine.
	c.event(m, 3, "Normal", "Created", "Successfully created instance")
	c.machinesAre(0, status.Pending)
	c.event(m, 4, "Warning", "ReconcilingError", cause)
	c.machinesAre(1, status.Unhealthy, "new MachineError")
	c.Delete(m)
	m = c.running(set, "new")
	c.machinesAre(0, status.Healthy)

	c.Delete(c.Merge(m, "metadata: {finalizers: [machine-delete-finalizer]}"))
	c.running(set, "next")
	c.machinesAre(0, status.Healthy)
	c.event(m, 5, "Warning", "ReconcilingError", "failed to evict node new")
	testenv.Contains(t, c.machinesAre(1, status.Unhealthy, "new MachineError").Problems[0].Message, "its deletion fails")
}

func TestALongWaitIsAProblemWithoutAnyEvent(t *testing.T) {
	c := newCluster(t)
	set := c.deploy(deployment("web", "cx23", 2))
	c.waiting(set, "a")
	c.Merge(c.waiting(set, "b"), "status: {addresses: [{address: 192.0.2.1}], nodeRef: {name: deleted}}")
	api, err := kube.Connect(t.Context(), c.Config, func(string) {})
	testenv.Must(t, err)
	t.Setenv("HCLOUD_ENDPOINT", c.Vars["HCLOUD_ENDPOINT"])
	found, err := fleet.Read(t.Context(), api, fleet.Options{
		Nodes: func() (fleet.Nodes, error) { return fleet.Nodes{}, nil },
		Cloud: hetzner.NewCloud(time.Minute, func(string) {}),
		Now:   time.Now().Add(time.Hour),
	})
	testenv.Must(t, err)
	testenv.Contains(t, fmt.Sprint(found.Items[0].Machines[0].Problems), "NoNode", "old and has no Node")
	testenv.Contains(t, fmt.Sprint(found.Items[0].Machines[1].Problems), "NoNode", "has a server, but no Node")
}

func TestADeploymentThatHasStoppedScaling(t *testing.T) {
	c := newCluster(t)
	d := deployment("web", "cx23", 2)
	set := c.deploy(d)
	c.running(set, "a")
	testenv.Contains(t, c.machinesAre(1, status.Unhealthy, "web MachinesMissing").Parts[1].Summary, "1 Machine missing")
	c.event(set, 0, "Warning", "ReconcileError", "failed to sync Machineset replicas: admission webhook denied the request")
	testenv.Contains(t, c.Run("list").Stdout, "it has 1 of 2 Machines; machine-controller reports: failed to sync")

	c.running(set, "b")
	c.event(d, 0, "Warning", "ReconcileError", `machinesets.cluster.k8s.io "web-1" already exists`)
	c.machinesAre(0, status.Healthy)
	c.Merge(d, "spec: {template: {spec: {versions: {kubelet: 1.34.4}}}}")
	testenv.Contains(t, c.machinesAre(1, status.Unhealthy, "web RolloutFailed").Problems[0].Message, "already exists")
}

func TestServerTypes(t *testing.T) {
	c := newCluster(t)
	c.project.Retire("cx33", time.Date(2999, time.May, 1, 0, 0, 0, 0, time.UTC))
	c.project.SellOut("cax11")
	retired := c.deploy(deployment("a", "cx22", 1))
	c.running(retired, "a-1")
	c.deploy(deployment("b", "cx33", 0))
	c.deploy(deployment("c", "cax11", 0))
	c.Ensure(apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: site}, data: {type: cx22, dc: fsn1-dc14}}`))
	ref := "{configMapKeyRef: {namespace: default, name: site, key: %s}}"
	byReference := apiserver.Without(deployment("d", fmt.Sprintf(ref, "type"), 0), cloudSpec+".location")
	c.deploy(apiserver.With(byReference, cloudSpec+".datacenter", fmt.Sprintf(ref, "dc")))
	c.deploy(deployment("e", `"$(echo x)"`, 0))

	warnings := []string{
		"warning: a ServerTypeUnavailable", "warning: b ServerTypeRetiring", "warning: c ServerTypeSoldOut",
		"warning: d ServerTypeUnavailable", "warning: e ServerTypeUnavailable",
	}
	c.machinesAre(0, status.Healthy, warnings...)
	for _, command := range []string{"status", "list"} {
		testenv.Contains(t, c.Run(command, "--as="+c.DocumentedUser(command)).Exits(0).Stdout,
			"Warning: MachineDeployment kube-system/a: ", "retired on 2026-01-01; similar types on sale in nbg1: cx23\n",
			"`kubectl machines migrate md/a -n kube-system --server-type cx22=cx23`",
			"cx33 will be retired in nbg1 on 2999-05-01", "cax11 is sold out in nbg1 for now",
			"cx22 is not on sale in fsn1", "key type of ConfigMap default/site", "--server-type OLD=")
	}

	c.waiting(retired, "a-2")
	overview := c.machinesAre(1, status.Unhealthy, append([]string{"a-2 ServerTypeUnavailable"}, warnings...)...)
	testenv.Contains(t, overview.Problems[0].Next, "md/a -n kube-system --server-type cx22=cx23")
}

func TestWhereTheTokenComesFrom(t *testing.T) {
	c := newCluster(t)
	c.running(c.deploy(apiserver.Without(deployment("a", "cx22", 1), cloudSpec+".token")), "a-1")
	testenv.Contains(t, c.machinesAre(0, status.Healthy).Parts[1].Summary, "server types were not checked")
	c.Run("list").Exits(0).Says("server types were not checked", "HCLOUD_TOKEN")

	c.Vars["HCLOUD_TOKEN"] = mc.Token
	c.machinesAre(0, status.Healthy, "warning: a ServerTypeUnavailable")
	c.deploy(deployment("b", "cx22", 0))
	reader := c.User(`{apiGroups: ["", cluster.k8s.io], resources: [nodes, events, machines, machinesets, machinedeployments], verbs: [list]}`)
	testenv.Contains(t, c.Run("list", "--as="+reader).Exits(0).Stdout, "Warning: MachineDeployment kube-system/b")

	c.deploy(deployment("c", "{secretKeyRef: {namespace: kube-system, name: hetzner, key: token}}", 0))
	output := c.Run("list").Exits(0).Says("kept in a Secret")
	testenv.Lacks(t, output.Stdout+output.Stderr, mc.Token)
}

func TestAFailedReadIsNotHealth(t *testing.T) {
	c := newCluster(t)
	set := c.deploy(deployment("a", "cx23", 1))
	c.running(set, "a-1")
	for _, path := range []string{"/events", "/server_types", "/nodes", "/secrets/hetzner"} {
		c.Proxy.Reset()
		c.Proxy.Fail(faultproxy.On(http.MethodGet, path), http.StatusInternalServerError)
		testenv.Contains(t, c.machinesAre(0, status.Unknown).Parts[1].Summary, "1 of 1 have a Node; not all could be checked")
		testenv.Contains(t, c.Run("list").Exits(1).Says("problems may be missing", "next: ").Stdout, "machine/a-1", "<unknown>")
	}

	// What is known to be wrong stays so.
	c.event(c.waiting(set, "a-2"), 0, "Warning", "ReconcilingError", "no server")
	c.machinesAre(1, status.Unhealthy, "a-2 MachineError")

	c.Proxy.Reset()
	want := c.Run("list").Exits(0).Stdout
	for n := range int32(len(c.Proxy.Requests(func(faultproxy.Request) bool { return true }))) {
		var requests atomic.Int32
		c.Proxy.Reset()
		c.Proxy.Misroute(func(faultproxy.Request) bool { return requests.Add(1) == n+1 })
		if output := c.Run("list"); output.Status == 0 {
			testenv.Equal(t, fmt.Sprint("the list after a 404 for request ", n+1), output.Stdout, want)
		}
	}
}

func TestAHalfMigratedDeploymentIsNamed(t *testing.T) {
	c := newCluster(t)
	d := deployment("web", "cx23", 0)
	c.deploy(d)
	c.Merge(d, "{metadata: {labels: {kubectl-machines.dev/was-paused: unset}}, spec: {paused: true}}")
	testenv.Equal(t, "migrations", c.machinesAre(1, status.Absent, "web Paused").Parts[2].State, status.Unhealthy)
	for _, command := range []string{"status", "list"} {
		testenv.Contains(t, c.Run(command).Stdout, "MachineDeployment kube-system/web: it is half migrated", "Do not unpause it")
	}
	c.Merge(d, "spec: {paused: false}")
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "it was unpaused while half migrated")
}
