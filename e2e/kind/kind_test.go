//go:build e2e

// Package kind tests the plugin, as krew installs it from a clone, and the webhook's image on a kind cluster.
package kind

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/certs"
)

const (
	name    = "kubectl-machines-e2e"
	ours    = " -n " + certs.Namespace
	server  = "deployment/" + certs.Name + ours
	patch   = "patch machine a -n kube-system --type merge -p"
	edit    = `{"spec":{"versions":{"kubelet":"1.35.0"}}}`
	bypass  = `{"metadata":{"annotations":{"kubermatic.io/bypass-no-spec-mutation-requirement":"true"}},"spec":{"versions":{"kubelet":"1.35.1"}}}`
	widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.example.com},
  spec: {group: example.com, scope: Cluster, names: {plural: %[1]s, kind: %[2]s}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

// installFromAClone returns the archive of the webhook's image.
func installFromAClone(u *lab.User) string {
	clone, root := filepath.Join(u.T.TempDir(), "clone"), filepath.Join(u.Home, ".krew")
	build := func(name string, args ...string) { // With the real home, which has Go's caches.
		command := exec.CommandContext(u.T.Context(), name, args...)
		command.Env = append(os.Environ(), "KREW_ROOT="+root, "GOBIN="+filepath.Join(u.Home, "go"))
		u.Start(command)().Exits(0)
	}
	build("git", "clone", "--quiet", "file://"+apiserver.Root(), clone)
	build("make", "-C", clone, "krew-install", "VERSION=v1.2.3")
	build("go", "install", "-C", clone, "./cmd/kubectl-machines")
	first := testenv.ReadFile(u.T, clone+"/dist/checksums.txt")
	build("make", "-C", clone, "krew-install", "VERSION=v1.2.3")
	testenv.Equal(u.T, "a second build", testenv.ReadFile(u.T, clone+"/dist/checksums.txt"), first)

	u.Vars["PATH"] = filepath.Join(root, "bin") + ":" + u.Home + ":" + os.Getenv("PATH")
	testenv.Must(u.T, os.WriteFile(u.Home+"/kubectl_complete-machines", []byte(u.Kubectl("machines completion")), 0o700))
	testenv.Contains(u.T, u.Kubectl("machines version"), "v1.2.3")
	testenv.Contains(u.T, testenv.ReadFile(u.T, root+"/store/machines/v1.2.3/LICENSE"), "Apache License")
	testenv.Lacks(u.T, u.Start(u.Program(u.Home+"/go/kubectl-machines", "version"))().Exits(0).Stdout, "v0.0.0-dev", "devel")
	return clone + "/dist/webhook-" + runtime.GOARCH + ".tar"
}

func startKind(t *testing.T, u *lab.User) {
	kind := func(args ...string) *exec.Cmd { return u.Program("kind", append(args, "--name", name)...) }
	t.Cleanup(func() { _ = exec.Command("kind", "delete", "cluster", "--name", name).Run() }) //nolint:noctx // The test's context has ended.
	if lab.Dir() == "" {
		u.Start(kind("create", "cluster", "--wait", "5m", "--image", os.Getenv("KIND_IMAGE")))().Exits(0)
		return
	}
	u.Lab("rm")
	u.Lab("kind", "--name", name)
	u.Start(kind("export", "kubeconfig"))().Exits(0)
}

func create(u *lab.User, objects ...*apiserver.Object) {
	for _, object := range objects {
		text, _ := object.MarshalJSON()
		u.Create("%s", text)
	}
}

// underTraffic fails the test if a review fails while act runs.
func underTraffic(u *lab.User, act func()) {
	stop, reviews := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-stop:
				reviews <- n
				return
			case <-time.After(100 * time.Millisecond):
			}
			if output, err := u.Program("kubectl", append(strings.Fields(patch), strings.Replace(bypass, "1.35.1", "1.36.0", 1), "--dry-run=server")...).CombinedOutput(); err != nil {
				u.T.Errorf("a request failed: %s", output)
			}
		}
	}()
	defer func() {
		close(stop)
		u.T.Logf("%d requests", <-reviews)
	}()
	act()
}

func TestOnKind(t *testing.T) {
	if lab.Dir() == "" && os.Getenv("KIND_IMAGE") == "" {
		t.Skip("runs through make e2e")
	}
	u := lab.NewUser(t)
	archive := installFromAClone(u)
	startKind(t, u)

	u.Step("install", func(t *testing.T) {
		u.Change("webhook install --timeout 20s --image-archive", archive).Exits(1).Says("kind load image-archive")
		u.Start(u.Program("kind", "load", "image-archive", archive, "--name", name))().Exits(0)
		u.Change("webhook install --image-archive", archive).Exits(0)
		u.Settled("webhook install --image-archive " + archive)
		testenv.Contains(t, u.Kubectl("machines status"), "certificate until")
		testenv.Contains(t, u.Kubectl("__complete machines node remove", ""), name+"-control-plane")
	})

	u.Step("a denial, a bypass and a migration", func(t *testing.T) {
		crds, err := mc.CRDs()
		testenv.Must(t, err)
		create(u, crds...)
		u.Kubectl("wait --for=condition=Established crds --all")
		create(u, apiserver.With(mc.Machine("a"), "metadata.finalizers", "[example.com/keep]"), mc.Machine("b"))
		u.Until("an edit is denied", func() bool {
			return strings.Contains(u.Try(patch, edit, "--dry-run=server").Stderr, "spec.versions.kubelet")
		})
		testenv.Lacks(t, u.Kubectl(patch, bypass, "-o", "jsonpath={.metadata.annotations}"), "kubermatic.io/bypass")
		u.Change("migrate").Exits(0).Has("Machine kube-system/a done")
		testenv.Equal(t, "the spec", u.Kubectl("get machine a -n kube-system -o jsonpath={.spec.versions.kubelet},{.spec.providerSpec..location}"), "1.35.1,nbg1")
	})

	u.Step("a refused binding", func(*testing.T) {
		for _, plural := range []string{"widgets", "gadgets"} {
			u.Write("crd.yaml", fmt.Sprintf(widgets, plural, "Widget"))
			u.Change("bind publish -f crd.yaml", plural).Exits(0)
		}
		u.Change("bind apiexport widgets").Exits(0)
		u.Write("binding.yaml", "apiVersion: apis.kcp.io/v1alpha2\nkind: APIBinding\nmetadata: {name: gadgets}\nspec: {reference: {export: {name: gadgets}}}")
		u.Until("the binding is refused", func() bool {
			return strings.Contains(u.Try("create --dry-run=server -f binding.yaml").Stderr, "NamingConflicts")
		})
	})

	u.Step("a renewal and a rolling restart fail no request", func(*testing.T) {
		store := func() certs.Store {
			var secret struct{ Data certs.Store }
			testenv.Must(u.T, json.Unmarshal([]byte(u.Kubectl("get secret -o json "+certs.Name+ours)), &secret))
			return secret.Data
		}
		// The server takes this one as its next, serves it, and then finds that it ends soon.
		chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: certs.Host, MaxAge: 48 * time.Hour})
		testenv.Must(u.T, err)
		old := store()
		underTraffic(u, func() {
			text, _ := json.Marshal(map[string]certs.Store{"data": {"next.crt": chain, "next.key": key, "ca.crt": append(old.Bundle(), chain...)}})
			u.Kubectl("patch secret "+certs.Name+ours+" -p", string(text))
			u.Until("a third certificate is served", func() bool {
				now := string(store()["tls.crt"])
				return now != string(old["tls.crt"]) && now != string(chain)
			})
			u.Kubectl("rollout restart " + server)
			u.Kubectl("rollout status --timeout=5m " + server)
			u.Until("the old pods are gone", func() bool { return len(strings.Fields(u.Kubectl("get pods -o name"+ours))) == 2 })
		})
	})

	u.Step("an outage stops only spec edits", func(t *testing.T) {
		u.Kubectl("scale --replicas=0 " + server)
		u.Until("the pods are gone", func() bool { return u.Kubectl("get pods -o name"+ours) == "" })
		u.Try(patch, edit).Exits(1).Says("failed calling webhook")
		u.Kubectl("label machine a -n kube-system team=db")
		u.Kubectl("delete machine b -n kube-system")
		u.Kubectl(patch, `{"metadata":{"finalizers":null}}`)
		u.Create(widgets, "things", "Thing")
		testenv.Contains(t, u.Try("machines status").Exits(1).Stdout, "webhook install")
		u.Change("webhook uninstall").Exits(0)
		u.Until("edits pass", func() bool { return u.Try(patch, edit).Status == 0 })
	})

	u.Step("an add-on that cannot start names its pod", func(t *testing.T) {
		u.Vars["HCLOUD_TOKEN"] = strings.Repeat("t", 64)
		u.Cloud.Project(u.Vars["HCLOUD_TOKEN"])
		// The autoscaler is refused in a cluster with no sign of a cloud controller.
		u.Write("node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: dedicated}, spec: {providerID: 'hrobot://1', unschedulable: true}}")
		u.Kubectl("create -f node.yaml")
		u.Write("cluster.yaml", "name: e2e\naddons:\n  cluster-autoscaler: {containerImage: 'localhost:1/absent:v1', pools: [{name: a, serverType: cx23, location: nbg1, max: 1}]}")
		u.Change("addons install -f cluster.yaml --timeout 20s").Exits(1).Says("pod cluster-autoscaler-", "localhost:1/absent:v1", "kubectl describe pod")
		testenv.Contains(t, u.Try("machines status").Exits(1).Stdout, "Addon cluster-autoscaler: ")
		u.Change("addons uninstall cluster-autoscaler").Exits(0)
		u.Kubectl("delete -f node.yaml")
	})
}
