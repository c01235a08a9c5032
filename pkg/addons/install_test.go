package addons_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

func TestSettingsAreTextAndAreRemembered(t *testing.T) {
	c := newCluster(t)
	c.Vars["HCLOUD_TOKEN"] = token + "\r\n"
	c.theirs(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: hcloud}, stringData: {robot-user: kept}}`)
	args := slices.Concat(c.ccm("--set", "hcloud-ccm.network=net$prod", "--set", "hcloud-ccm.loadBalancers.location=NBG1", "--set", "hcloud-ccm.env.NOTE=$(id)"), c.csi("--set=hcloud-csi.onControlPlane=true"))
	c.Settled(c.args("install --dry-run=server", args...)...)
	c.install("--as="+c.DocumentedUser("addons"), args...).Exits(0)
	testenv.Equal(t, "the Secret", []string{c.secret("hcloud", "token"), c.secret("hcloud", "network"), c.secret("hcloud", "robot-user")}, []string{token, "net$prod", "kept"})
	testenv.Contains(t, c.text(ccm), `["--cluster-cidr=10.200.0.0/16"]`, `"nbg1"`, `"$$(id)"`)
	testenv.Contains(t, c.text(csi), `"key":"node-role.kubernetes.io/control-plane","operator":"Exists"`)
	testenv.Contains(t, c.text(class), `is-default-class":"true"`)

	c.Vars["HCLOUD_TOKEN"] = ""
	c.Settled(c.args("install")...)
	c.Run(c.args("diff")...).Exits(0)
	testenv.Contains(t, c.Run(c.args("diff --set hcloud-csi.defaultStorageClass=false")...).Exits(1).Stdout, `+    storageclass.kubernetes.io/is-default-class: "false"`)
	c.Run(c.args("diff --set hcloud-csi.default=false")...).Exits(2)
	testenv.Contains(t, c.Run("addons", "list").Exits(0).Stdout, "v9.0.0", "Ready", "NotInstalled")

	c.Delete(named(class))
	c.install("").Exits(0).Has("StorageClass hcloud-volumes done", "Deployment kube-system/hcloud-cloud-controller-manager unchanged")
}

func TestAKilledUpgradeIsFinished(t *testing.T) {
	for n, killed := 1, true; killed; n++ {
		t.Run(fmt.Sprint("after write ", n), func(t *testing.T) {
			killed = false
			c := newCluster(t)
			c.install("", c.release("hcloud-csi", "v8.0.0", csiManifest("reclaimPolicy: Retain, parameters: {encrypted: a}")+binding("dropped", "view"))...).Exits(0)
			upgrade := c.args("install", append(c.csi(), c.pools(small)...)...)
			killed = c.KillAfter(n, upgrade...)
			c.Apply(upgrade...).Exits(0)
			c.Settled(upgrade...)
			testenv.Contains(t, c.text(class), `"reclaimPolicy":"Retain"`, `"encrypted":"a"`, "WaitForFirstConsumer")
			testenv.Equal(t, "the dropped binding", c.Find(named("rbac.authorization.k8s.io/v1 ClusterRoleBinding dropped")), nil)
			testenv.Equal(t, "tokens", c.joinTokens(), 1)
		})
	}
}

func TestAdoption(t *testing.T) {
	c := newCluster(t)
	const admin = "rbac.authorization.k8s.io/v1 ClusterRoleBinding system:hcloud-cloud-controller-manager"
	c.theirs(ccmManifest(`env: [{name: DROPPED, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {name: HCLOUD_LOAD_BALANCERS_LOCATION, value: hel1}, {name: HCLOUD_NETWORK, value: net$prod}]`) + binding("system:hcloud-cloud-controller-manager", "cluster-admin"))
	c.refused(c.ccm(), "someone else installed", "--adopt")
	c.install("--adopt", c.ccm()...).Exits(0)
	testenv.Lacks(t, c.text(ccm), "DROPPED")
	testenv.Contains(t, c.text(ccm), "hel1", `"theirs":"a"`)
	testenv.Equal(t, "the network", c.secret("hcloud", "network"), "net$prod")
	testenv.Equal(t, "the old binding", c.Find(named(admin)), nil)
	c.Settled(c.args("install")...)
}

func TestABindingWithAnotherRoleIsReplaced(t *testing.T) {
	c := newCluster(t)
	const name, namespace = "system-upgrade-controller", "{apiVersion: v1, kind: Namespace, metadata: {name: system-upgrade}}\n---\n"
	deployment := workload("Deployment", "system-upgrade", name, name, "")
	c.theirs(namespace + deployment + binding("system-upgrade", "cluster-admin"))
	before := c.Get(named("v1 Namespace system-upgrade")).GetUID()
	release := c.release(name, "v9.0.0", namespace, strings.Replace(deployment, "spec: {", "spec: {strategy: {type: Recreate}, ", 1), binding("other", "view"), binding("system-upgrade", "view"))
	c.install("--adopt", release...).Exits(0).Says("replace ClusterRoleBinding system-upgrade")
	testenv.Contains(t, c.text("apps/v1 Deployment system-upgrade/"+name), name+":v9.0.0", "Recreate")
	c.Apply("addons", "uninstall", name).Exits(0)
	testenv.Equal(t, "the namespace", c.Get(named("v1 Namespace system-upgrade")).GetUID(), before)
}

func TestThereIsNeverASecondCopy(t *testing.T) {
	c := newCluster(t)
	c.theirs(workload("Deployment", "default", "my-ccm", "hcloud-cloud-controller-manager", "") + workload("StatefulSet", "kube-system", "hcloud-csi-controller", "hcloud-csi-driver", "") +
		workload("DaemonSet", "kube-system", "net", "cilium", ""))
	c.refused(c.ccm("--adopt"), "default/my-ccm already runs hcloud-ccm")
	c.Merge(named("apps/v1 Deployment default/my-ccm"), "metadata: {annotations: {meta.helm.sh/release-name: hccm, meta.helm.sh/release-namespace: default}}")
	c.refused(c.ccm("--adopt"), "helm uninstall hccm -n default")
	c.Merge(named("apps/v1 Deployment default/my-ccm"), `metadata: {annotations: {meta.helm.sh/release-name: "$(echo x)"}}`)
	c.refused(c.ccm("--adopt"), "helm uninstall '$(echo x)' -n default")
	c.refused(c.csi("--adopt"), "version 1 of the CSI driver")
	c.refused(c.release("calico", "v9.0.0", workload("DaemonSet", "kube-system", "calico-node", "calico-node", "")), "only one CNI")
}

func TestFlannelUsesTheNodesOwnInterface(t *testing.T) {
	c := newCluster(t)
	c.install("", c.release("flannel", "v9.0.0", workload("DaemonSet", "kube-system", "kube-flannel-ds", "kube-flannel", "")+
		`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-flannel-cfg}, data: {net-conf.json: '{"Network": "10.244.0.0/16"}'}}`)...).Exits(0)
	testenv.Contains(t, c.text("apps/v1 DaemonSet kube-system/kube-flannel-ds"), "--iface=$(NODE_IP)", "status.hostIP")
	testenv.Contains(t, c.text("v1 ConfigMap kube-system/kube-flannel-cfg"), "10.200.0.0/16")
}

func TestAStalePlanDoesNotOverwriteAnotherRunsInventory(t *testing.T) {
	c := newCluster(t)
	c.install("", c.csi()...).Exits(0)
	inventory := named("v1 ConfigMap kube-system/kubectl-machines-addon-hcloud-csi")
	c.Proxy.Before(faultproxy.On(http.MethodPost, "/leases"), func() { c.Merge(inventory, "data: {other: run}") })
	c.install("--set hcloud-csi.onControlPlane=true").Exits(1).Has("ConfigMap kube-system/kubectl-machines-addon-hcloud-csi failed Conflict")

	c.Merge(named(csi), "spec: {replicas: 0}")
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "scaled to zero")
}

func TestNodesHaveToMatchServers(t *testing.T) {
	c := newCluster(t)
	c.project.AddServer("prod-worker-1", "192.0.2.1", nil)
	c.project.AddServer("internal", "192.0.2.2", nil)
	c.Create(with(testenv.Node("worker-1", "10.0.1.1"), "spec.taints", "[{key: node.cloudprovider.kubernetes.io/uninitialized, effect: NoSchedule}]"))
	c.Create(testenv.Node("internal", "10.0.1.2"))
	c.refused(c.ccm(), "matches Node worker-1", "another project", "Node internal did not register with the external cloud provider")
	c.project.AddServer("worker-1", "192.0.2.3", nil)
	c.install("--timeout=2s --set hcloud-ccm.ignoreNodes=internal", c.ccm()...).Exits(1).Says("Node worker-1 is not initialized")
}

func TestRotationRestartsEachControllerOnce(t *testing.T) {
	c := newCluster(t)
	c.install("", slices.Concat(c.ccm(), c.csi(), c.pools(small))...).Exits(0)
	next := strings.Repeat("n", 64)
	c.Vars["HCLOUD_TOKEN"] = next
	c.Settled(c.args("install")...)
	c.Apply("addons", "rotate-token").Exits(1).Says("HCLOUD_TOKEN")
	c.Cloud.Project(next)
	c.Apply("addons", "rotate-token").Exits(0)
	testenv.Equal(t, "the token", c.secret("hcloud", "token"), next)
	for _, name := range []string{ccm, csi, autoscaler} {
		testenv.Equal(t, "the generation of "+name, c.Get(named(name)).GetGeneration(), 2)
	}
	c.Settled("addons", "rotate-token")
	c.Settled(c.args("install")...)
}

func TestUninstallSaysWhatItStrands(t *testing.T) {
	c := newCluster(t)
	c.install("", slices.Concat(c.ccm(), c.csi(), c.pools(small))...).Exits(0)
	c.project.AddServer("prod-small-1a", "192.0.2.1", map[string]string{"hcloud/node-group": "prod-small"})
	c.theirs(`{apiVersion: v1, kind: Service, metadata: {namespace: default, name: shop}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`)
	volume := c.Create(apiserver.Parse(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: csi.hetzner.cloud, volumeHandle: "1"}}}`))
	uninstall := []string{"addons", "uninstall", "hcloud-ccm", "hcloud-csi", "cluster-autoscaler", "--as=" + c.DocumentedUser("addons")}
	c.KillAfter(4, uninstall[:5]...)
	c.install("cluster-autoscaler").Exits(0)
	c.Apply(uninstall...).Exits(0).Says("default/shop", "attached: data", "prod-small-1a")
	c.Settled(uninstall...)
	c.Untouched(volume)
	testenv.Equal(t, "what is left", []any{c.Find(named(ccm)) == nil, c.joinTokens(), c.secret("hcloud", "token")}, []any{true, 0, token})
}

func TestBadInputIsNamedBeforeAnyWrite(t *testing.T) {
	c := newCluster(t)
	for cause, args := range map[string][]string{
		"the nearest is hcloud-ccm": {"hcloud-cmm"},
		`key is "network"`:          c.ccm("--set", "hcloud-ccm.netwrk=a"),
		`no network "absent"`:       c.ccm("--set", "hcloud-ccm.network=absent"),
		"stored in clear text":      c.ccm("--set", "hcloud-ccm.env.HCLOUD_TOKEN="+token),
		"needs the hash":            {"flannel", "--set", "flannel.version=v0.1.0"},
		"no file in":                {"flannel"},
		"there is no Deployment":    c.release("hcloud-ccm", "v9.0.0", binding("a", "view")),
	} {
		c.refused(args, cause)
	}
	for settings, cause := range map[string]string{
		strings.Replace(small, "cx23", "cx22", 1):        "cx22",
		strings.Replace(small, "cx23", "cx99", 1):        "cx99",
		strings.Replace(small, "nbg1", "2", 1):           "location: 2 is a numeric ID",
		strings.Replace(small, "cx23", "2", 1):           "serverType: 2 is a numeric ID",
		strings.Replace(small, "nbg1", "ash", 1):         "ash",
		strings.Replace(small, "max", "min: 6, max", 1):  "6 is not between 0 and max",
		small + ", firewall: a, sshKey: b, image: c-1.0": `no firewall "a"`,
	} {
		c.refused(c.pools(settings), cause)
	}
	for _, bad := range []string{strings.Repeat("x", 64), token[:30] + " " + token[30:]} {
		c.Vars["HCLOUD_TOKEN"] = bad
		c.refused(c.csi(), "HCLOUD_TOKEN")
		testenv.Lacks(t, c.install("", c.csi()...).Stderr, bad[:30])
	}
	c.Run(c.args("template hcloud-csi --kubernetes-version v1.20.0")...).Exits(1).Says("pinned for Kubernetes 1.20")

	c.Vars["HCLOUD_TOKEN"] = token
	c.Proxy.Fail(faultproxy.On(http.MethodGet, "/statefulsets"), http.StatusForbidden)
	c.install("", c.csi()...).Exits(1).Has("Addon hcloud-csi failed Forbidden")
	c.Proxy.Reset()
	c.install("flannel", c.csi()...).Exits(1).Has("Addon flannel failed ManifestUnavailable", "Addon hcloud-csi done")
}

func TestDownloads(t *testing.T) {
	c := newCluster(t)
	args, body := c.csi(), csiManifest("volumeBindingMode: WaitForFirstConsumer")
	var answers atomic.Pointer[http.HandlerFunc]
	var requests atomic.Int32
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*answers.Load())(w, r) }))
	defer mirror.Close()
	serve := func(answer http.HandlerFunc) { answers.Store(&answer) }
	c.from = mirror.URL

	serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, body+"#") })
	c.refused(args, "has the sha256")
	serve(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") })
	c.refused(args, "cut short")
	serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 17<<20)) })
	c.refused(args, "more than 16 MiB")
	serve(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 || r.URL.Path != "/hetznercloud/csi-driver/v9.0.0/deploy/kubernetes/hcloud-csi.yml" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = fmt.Fprint(w, body)
	})
	saved := t.TempDir()
	c.Run(c.args("download "+saved, args...)...).Exits(0)
	c.Run(c.args("template", args...)...).Exits(0)
	testenv.Equal(t, "requests, with one retry and a cache", requests.Load(), 2)
	testenv.Equal(t, "the images", testenv.ReadFile(t, saved+"/images.txt"), "localhost/hcloud-csi-driver:v9\n")
	c.from = saved
	c.install("", args...).Exits(0)
}

// The inventory is as the first release writes it.
func TestAStoredInventoryIsRead(t *testing.T) {
	c := newCluster(t)
	c.install("", c.pools(small)...).Exits(0)
	inventory := named("v1 ConfigMap kube-system/kubectl-machines-addon-cluster-autoscaler")
	c.Merge(inventory, fmt.Sprintf("data: {inventory.json: %q}", `{"format":1,"version":"v1.34.0","cluster":"old","file":{"pools":[{"name":"a","serverType":"cx23","location":"fsn1","min":1,"max":2}]},`+
		`"set":{"extraArgs":"[--v=4]"},"objects":[{"apiVersion":"apps/v1","kind":"Deployment","namespace":"kube-system","name":"cluster-autoscaler"}],"unfinished":true}`))
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "stopped halfway")
	c.install("").Exits(0)
	testenv.Contains(t, fmt.Sprint(field(c.Get(named(autoscaler)), "spec")), "--nodes=1:2:cx23:fsn1:old-a", "--v=4")
	c.Merge(inventory, `data: {inventory.json: '{"format":2}'}`)
	c.refused(nil, "update the plugin")
}

func TestADiffShowsAnObjectWithControlCharacters(t *testing.T) {
	c := newCluster(t)
	c.install("", c.csi()...).Exits(0)
	c.Merge(named(csi), `metadata: {annotations: {note: "a\u0080b"}}`)
	diff := c.Run(c.args("diff --set hcloud-csi.env.NEW=a")...).Exits(1).Stdout
	testenv.Contains(t, diff, "Deployment/kube-system/hcloud-csi-controller", "name: NEW", `note: "a\x80b"`)
}

func TestUnreadPodsLeaveAnAddonsStateUnknown(t *testing.T) {
	c := newCluster(t)
	c.install("", c.csi()...).Exits(0)
	c.Proxy.Fail(faultproxy.On(http.MethodGet, "/pods"), http.StatusForbidden)
	testenv.Contains(t, strings.Join(strings.Fields(c.Run("status").Exits(0).Stdout), " "), "addons Unknown list pods")
}
