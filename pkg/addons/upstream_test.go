package addons_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func withUpstream(t *testing.T) *cluster {
	from := testenv.Data(t, "addons")
	c := newCluster(t)
	c.from = from
	return c
}

func (c *cluster) upstream(path string) string {
	return testenv.ReadFile(c.T, filepath.Join(c.from, path))
}

func TestAllSixInstall(t *testing.T) {
	c := withUpstream(t)
	file := testenv.WriteFile(t, "cluster.yaml", "name: prod\nnetwork: {cni: flannel}\naddons:\n  hcloud-ccm: {network: net$prod}\n  hcloud-csi: {onControlPlane: true}\n  system-upgrade-controller:\n  cluster-autoscaler: {"+small+"}")
	c.Settled(c.args("install --dry-run=server -f", file)...)
	c.install("--as="+c.DocumentedUser("addons")+" -f", file).Exits(0)
	c.Settled(c.args("install -f", file)...)
	c.Settled(c.args("install")...)
	testenv.Contains(t, c.text(ccm), "--cluster-cidr=10.200.0.0/16")
	testenv.Contains(t, c.text("apps/v1 Deployment system-upgrade/system-upgrade-controller"), ":v0.20.1")
	testenv.Lacks(t, c.Run(c.args("template")...).Exits(0).Stdout, ":latest", "k8s.gcr.io", "10.244.0.0", token)

	c.refused([]string{"calico"}, "only one CNI")
	c.Apply("addons", "uninstall", "flannel").Exits(0)
	c.install("calico").Exits(0)
	c.Settled(c.args("install")...)
	testenv.Contains(t, c.text("apps/v1 DaemonSet kube-system/calico-node"), "10.200.0.0/16", "kubernetes-internal-ip", `"CALICO_IPV4POOL_VXLAN","value":"Always"`)
}

func TestOldInstallsAreAdopted(t *testing.T) {
	c := withUpstream(t)
	c.theirs(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: hcloud}, stringData: {network: net$prod}}`)
	c.theirs(c.upstream("ccm/v1.20.0/ccm-networks.yaml"))
	// A release's own build has another selector, which cannot change.
	c.theirs(strings.ReplaceAll(c.upstream("flannel/v0.28.9/kube-flannel.yml"), "app: flannel", "built: flannel"))
	c.Merge(named("v1 ConfigMap kube-flannel/kube-flannel-cfg"), `data: {net-conf.json: '{"Network": "10.200.0.0/16", "Backend": {"Type": "wireguard"}}'}`)
	c.theirs(strings.Replace(c.upstream("csi/v2.22.1/hcloud-csi.yml"), "attachRequired: true", "attachRequired: false", 1))
	c.theirs(c.upstream("autoscaler/1.36.1/cluster-autoscaler-run-on-master.yaml"))
	file := testenv.WriteFile(t, "cluster.yaml", "name: prod\naddons: {hcloud-ccm: {}, hcloud-csi: {}, flannel: {}, cluster-autoscaler: {"+small+"}}")
	c.refused([]string{"-f", file}, "--adopt")
	c.install("--adopt -f", file).Exits(0).Says("replace CSIDriver", "delete ClusterRoleBinding system:hcloud-cloud-controller-manager")
	c.Settled(c.args("install")...)
	testenv.Contains(t, c.text(ccm), "HCLOUD_NETWORK", "v1.35.0")
	testenv.Lacks(t, c.text(autoscaler), "HCLOUD_CLOUD_INIT", "gitlab-registry", "hostPath")
	testenv.Contains(t, c.text("v1 ConfigMap kube-flannel/kube-flannel-cfg"), "wireguard")

	c.Merge(named(ccm), "spec: {template: {spec: {containers: [{name: a, image: 'localhost/hcloud-cloud-controller-manager:v1.99.0'}]}}}")
	c.refused([]string{"hcloud-ccm"}, "later than this plugin's v1.35.0")
}

func TestVersionOneOfTheCSIDriverIsRefused(t *testing.T) {
	c := withUpstream(t)
	c.theirs(c.upstream("csi/v1.6.0/hcloud-csi.yml"))
	c.refused([]string{"hcloud-csi", "--adopt"}, "version 1 of the CSI driver")
}
