package migrate_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func TestClusterWithoutTheCRDsHasNothingToDo(t *testing.T) {
	env := suite.Named(t, "bare")

	output := env.Apply("migrate").Exits(0).Says("Nothing to do.", "found no machine-controller")

	testenv.Contains(t, output.Stdout, `"results": []`, `"kind": "Result"`, `"dryRun": false`)
	testenv.Equal(t, "writes", env.Proxy.Writes(), nil)
}

func TestDryRunsAndNoAnswerChangeNothing(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, node := c.provision(mc.LegacyMachine("a"))
	deployment, set := c.deploy(mc.Deployment("pool"))
	machine := c.Create(mc.Machine("b"))

	testenv.Contains(t, c.Run("migrate", "--dry-run").Exits(0).Says("means --dry-run=client").Stdout, "Machine kube-system/b converted", "(dry run)\n")
	testenv.Contains(t, c.Run("migrate", "--dry-run=server").Exits(0).Stdout, "(server dry run)\n")
	testenv.Contains(t, c.Apply("migrate", "--dry-run=server").Has("Machine a planned", "MachineSet kube-system/pool-1 planned").Stdout, `"verified": true`)
	c.Run("migrate").Exits(1).Says(`Plan for context "test"`, "retag server a", "delete CustomResourceDefinition", "--yes")

	testenv.Equal(t, "writes", c.Proxy.Writes(), nil)
	testenv.Equal(t, "backups", c.backups(), nil)
	c.Untouched(legacy, node, deployment, set, machine)
}

func TestQuestionOnATerminal(t *testing.T) {
	for answer, status := range map[string]int{"y\n": 0, "YES\n": 0, "\n": 1, "no\n": 1, "\x04": 1} {
		c := newCluster(t)
		c.Create(mc.Machine("a"))
		keyboard, terminal := testenv.Terminal(t)
		command := c.Command("migrate")
		command.Stdin = terminal
		_, err := keyboard.WriteString(answer)
		testenv.Must(t, err)

		c.Start(command)().Exits(status).Says(`Apply this plan to context "test"`)

		testenv.Equal(t, "wrote after "+answer, len(c.Proxy.Writes()) > 0, status == 0)
	}
}

func TestCtrlCNamesWhatIsHalfMigrated(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(mc.Deployment("a"))
	c.deploy(mc.Deployment("b"))
	command := c.Command("migrate", "--yes", "--concurrency=1", "-o", "json", "--context", "test", "--server-type", "cx22=cx23")
	wait := c.Start(command)
	c.Eventually("it waits for the controller", func() bool { return len(c.Proxy.Requests(faultproxy.On("GET", "/leases/machine-controller"))) > 0 })

	testenv.Must(t, command.Process.Signal(syscall.SIGINT))

	const finish = "migrate md/a -n kube-system --context=test --server-type=cx22=cx23"
	output := wait().Exits(1).Has("MachineDeployment kube-system/a failed Interrupted", "MachineDeployment kube-system/b skipped Interrupted")
	output.Says("MachineDeployment kube-system/a is half migrated and paused. Do not unpause it", "to finish: kubectl machines "+finish+"\n")
	testenv.Lacks(t, output.Stderr, "kube-system/b is half", "kube-system/b may be")
	testenv.Equal(t, "Lease", c.Find(testenv.Lease()), nil)

	c.withController(mc.Controller{})
	c.migrate("md/b").Exits(0).Says("kube-system/a is half migrated")
	testenv.Lacks(t, c.Apply(strings.Fields(finish)...).Exits(0).Stderr, "half migrated")
	c.notRolled(deployment, set, 1)
}

func TestPauseWithNoAnswerMayBeHalfMigrated(t *testing.T) {
	c := newCluster(t)
	c.deploy(mc.Deployment("lost"))
	c.deploy(mc.Deployment("refused"))
	c.Proxy.Fail(faultproxy.On("PATCH", "/machinedeployments/lost"), http.StatusBadGateway)
	c.Proxy.Fail(faultproxy.On("PATCH", "/machinedeployments/refused"), http.StatusForbidden)

	output := c.migrate().Exits(1).Says("kube-system/lost may be half migrated")

	testenv.Equal(t, "warnings", strings.Count(output.Stderr, "half migrated"), 1)
}

// client-go logs an answer that is cut short, beside the error that it returns.
func TestClientGoPrintsNoLogLine(t *testing.T) {
	e := suite.Offline(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte("{"))
	}))
	defer server.Close()

	output := e.Start(e.Command("migrate", "--server", server.URL))().Exits(1).Says("reading response body")

	testenv.Lacks(t, output.Stderr, "request.go")
}

func TestWrongTargetIsNamed(t *testing.T) {
	c := newCluster(t)
	c.Create(mc.Machine("a"))

	c.Apply("migrate", "-n", "kube-sys").Exits(0).Says(`found no Machine, MachineSet or MachineDeployment in the namespace "kube-sys"`)
	c.Apply("migrate", "-l", "team=bd").Exits(0).Says(`with the labels "team=bd" in any namespace`)
	testenv.Lacks(t, c.Apply("migrate").Exits(0).Stderr+c.Apply("migrate").Exits(0).Stderr, "found no")
}

func TestHintsAreSafeToPaste(t *testing.T) {
	c := newCluster(t)
	c.Create(apiserver.With(mc.Deployment("odd"), oldCloud+".datacenter", `"$(echo x)"`))
	c.Create(apiserver.With(mc.Machine("argo"), "metadata.annotations", "{argocd.argoproj.io/tracking-id: 'a b;c:x'}"))

	c.migrate().Exits(1).Says(`--datacenter '$(echo x)=LOCATION'`, `argocd app set 'a b;c' --sync-policy`)
}

func TestBackupHoldsWhatChangesAndIsNeverOverwritten(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, node := c.provision(mc.LegacyMachine("a"))
	machine := c.Create(apiserver.With(mc.Machine("b"), "spec.odd", `["no", "1e3", "0x1f", "2001-01-01", "a\nb: c", 9007199254740993, 1.5, null]`))
	deployment := c.Create(mc.Deployment("pool"))
	c.Create(apiserver.With(mc.Machine("both"), "spec.providerSpec", "{}"))
	taken := testenv.WriteFile(t, "backup.yaml", "precious")

	c.migrate("--backup", filepath.Join(taken, "nowhere.yaml")).Exits(1).Says("nothing was changed")
	c.Untouched(legacy, machine)
	numbered := strings.TrimSuffix(taken, ".yaml") + "-2.yaml"
	c.migrate("--backup", taken).Exits(1).Says("Backup: " + numbered)

	testenv.Equal(t, "the earlier file", testenv.ReadFile(t, taken), "precious")
	info, err := os.Stat(numbered)
	testenv.Must(t, err)
	testenv.Equal(t, "mode", info.Mode(), 0o600)
	saved, err := apiserver.ParseFile(numbered)
	testenv.Must(t, err)
	want := []*object{machine, legacy, node, deployment}
	for _, o := range want {
		o.SetManagedFields(nil)
	}
	testenv.Equal(t, "backup", saved, want)
	testenv.Contains(t, testenv.ReadFile(t, numbered), `had the labels "team=db"`)
}

func TestSelection(t *testing.T) {
	c := newCluster(t)
	c.deploy(apiserver.With(mc.Deployment("pool"), "metadata.labels", "{team: db}"))
	c.Create(running(mc.Machine("pool")))
	c.Create(apiserver.With(running(mc.Machine("other")), "metadata.namespace", "team"))
	const deployment, machine, other = "pool pool-1 ", "pool ", "other "
	for args, want := range map[string]string{
		"":                                      machine + other + deployment,
		"pool":                                  machine + deployment,
		"MD/pool":                               deployment,
		"machineset.cluster.k8s.io/pool-1":      deployment,
		"machine/pool other":                    machine + other,
		"-n team":                               other,
		"-n team -A":                            machine + other + deployment,
		"-l team=db":                            deployment,
		"--only legacy":                         "",
		"--only legacy --server-type cx22=cx23": deployment,
	} {
		var got string
		for _, result := range c.Apply(append(strings.Fields("migrate "+args), "--dry-run=client")...).Exits(0).Results() {
			got += result.Target.Name + " "
		}
		testenv.Equal(t, "migrate "+args, got, want)
	}
	c.Apply("migrate", "other", "typo").Exits(1).Has("Machine team/other done", "typo failed NotFound")
	c.Apply("migrate", "other").Exits(0).Has("Machine team/other unchanged")
}

func TestDeploymentTakesItsMachinesAlong(t *testing.T) {
	c := newCluster(t)
	_, set := c.deploy(apiserver.With(mc.Deployment("pool"), "metadata.labels", "{team: db}"))
	_, otherSet := c.deploy(mc.Deployment("other"))
	c.Create(mc.OwnedBy(mc.Machine("pool-1-x"), set))
	c.Create(mc.OwnedBy(mc.Machine("other-1-x"), otherSet))

	for _, choice := range []string{"md/pool", "ms/pool-1", "-l=team=db"} {
		c.migrate(choice, "--dry-run=client").Exits(0).Has("Machine kube-system/pool-1-x planned").Says("3 planned.")
	}
}

func TestForbiddenListStopsOnlyWhatDependsOnIt(t *testing.T) {
	c := newCluster(t)
	c.Create(mc.Machine("a"))
	deployment, set := c.deploy(mc.Deployment("pool"))
	user := c.User("{apiGroups: [cluster.k8s.io], resources: [machines, machinesets], verbs: [get, list, patch]}")

	c.Apply("migrate", "--as", user).Exits(1).Says("may not take the Lease", "list machinedeployments.cluster.k8s.io").
		Has("Machine kube-system/a done", "MachineDeployment failed Forbidden", "MachineSet kube-system/pool-1 skipped DependencyFailed")

	c.Untouched(deployment, set)
}

// TestDocumentedPermissionsSuffice runs a whole migration with the role in the manual.
func TestDocumentedPermissionsSuffice(t *testing.T) {
	c, _ := oldFleet(t)

	output := c.Apply("migrate", "--server-type", "cx22=cx23", "--as", c.DocumentedUser("migrate")).Exits(0)

	testenv.Lacks(t, output.Stderr, "may not")
}

func TestManagedObjectsAreRefusedWhileTheirToolIsActive(t *testing.T) {
	c := newCluster(t)
	tool := func(group, version, kind, rest string) *object {
		crd := mc.LegacyCRD()
		apiserver.With(crd, "metadata", "{name: "+strings.ToLower(kind)+"s."+group+"}")
		apiserver.With(crd, "spec", "{group: "+group+", scope: Namespaced, names: {kind: "+kind+", plural: "+strings.ToLower(kind)+"s}, versions: [{name: "+version+
			", served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}")
		_, err := c.InstallCRD(t.Context(), crd)
		testenv.Must(t, err)
		unit := apiserver.Parse("{apiVersion: %s/%s, kind: %s, metadata: {namespace: team, name: apps}, %s}", group, version, kind, rest)
		c.Delete(unit)
		return c.Create(unit)
	}
	flux := tool("kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "spec: {}")
	argo := tool("argoproj.io", "v1alpha1", "Application", "spec: {syncPolicy: {automated: {}}}")
	c.Create(apiserver.With(mc.Deployment("flux"), "metadata.labels", "{kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: team}"))
	c.Create(apiserver.With(mc.Machine("argo"), "metadata.annotations", "{argocd.argoproj.io/tracking-id: 'apps:cluster.k8s.io/Machine:kube-system/argo'}"))
	c.Create(apiserver.With(mc.Machine("helm"), "metadata.annotations", "{meta.helm.sh/release-name: pools}"))
	c.Create(apiserver.With(mc.Machine("free"), "metadata.labels", "{app.kubernetes.io/instance: no-such-application}"))

	c.migrate().Exits(1).Says("flux suspend kustomization apps -n team", "argocd app set apps", "Helm release pools", "convert").Has(
		"MachineDeployment kube-system/flux skipped Managed", "Machine kube-system/argo skipped Managed",
		"Machine kube-system/helm skipped Managed", "Machine kube-system/free done")

	c.Merge(flux, "spec: {suspend: true}")
	c.Merge(argo, "spec: {syncPolicy: null}")
	c.migrate().Exits(1).Has("MachineDeployment kube-system/flux done", "Machine kube-system/argo done")
	c.migrate("--assume-suspended").Exits(0).Has("Machine kube-system/helm done")
}

func TestUpstreamsExamples(t *testing.T) {
	files, err := filepath.Glob(testenv.Data(t, "migrate", "examples", "*.yaml"))
	testenv.Must(t, err)
	c := newLegacyCluster(t)
	for i, file := range files {
		objects, err := apiserver.ParseAll(strings.NewReplacer("<< ", "", " >>", "").Replace(testenv.ReadFile(t, file)))
		testenv.Must(t, err)
		for _, o := range objects {
			o.SetName("example-" + string(rune('a'+i)))
			switch {
			case o.GetKind() == "MachineDeployment":
				c.Create(o)
			case o.GetKind() == "Machine":
				c.Create(apiserver.With(o, legacyCloud+".token", mc.Token))
			}
		}
	}

	c.migrate().Exits(0).Has("MachineDeployment kube-system/example-b done", "Machine example-c done")

	c.Settled("migrate", "-n", "kube-system")
}
