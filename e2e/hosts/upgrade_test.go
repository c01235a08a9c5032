//go:build e2e

package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// writeOfflineCluster writes a file that takes packages from a mirror, and images from an archive.
func (u user) writeOfflineCluster(version string, hosts ...string) {
	const settings = "kubernetesVersion: v%s\npackages: {repository: %q}\nimages: [%q]"
	u.WriteCluster(fmt.Sprintf(settings, version, lab.Mirror, lab.Dir()+"/images-"+version+".tar"), hosts...)
}

func (u user) hasVersions(versions string) {
	u.T.Helper()
	testenv.Equal(u.T, "the kubelets", u.Kubectl("get nodes -o jsonpath={.items[*].status.nodeInfo.kubeletVersion}"), versions)
	testenv.Equal(u.T, "cordoned Nodes", u.Kubectl("get nodes -o name --field-selector spec.unschedulable=true"), "")
}

func TestBareHostsAreSetUpAndUpgraded(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 3, lab.Bare)}
	hosts := []string{"address: node1, roles: [control-plane]", "address: node2", "address: node3"}

	u.Step("from nothing, through a kill and a cut", func(t *testing.T) {
		u.isBare("node1")
		u.writeOfflineCluster("1.33.4", hosts...)
		u.Interrupt(apply, u.has("node2", "/usr/bin/containerd"))
		running := u.Start(u.Program("kubectl", strings.Fields("machines "+apply+" --yes")...))
		u.Until("init runs", func() bool { return u.has("node1", "/etc/kubernetes/pki/ca.crt")("") })
		u.On("node1", "pkill -9 -f '^sshd: lab'")
		running().Exits(1).Says("the connection was lost", "import images-1.33.4.tar: 100%")
		testenv.Lacks(t, u.Change(apply).Exits(0).Says("Waiting for node1").Stderr, "import", "kubeadm init")
		u.Settled(apply)
		u.useCluster()
		u.hasNodes("node1 node2 node3")
		u.hasVersions("v1.33.4 v1.33.4 v1.33.4")
		testenv.Equal(t, "held packages", u.On("node2", "apt-mark showhold"), "kubeadm\nkubectl\nkubelet")
		testenv.Contains(t, u.On("node2", "cat /etc/containerd/config.toml"), "SystemdCgroup = true")
	})

	u.Step("a kill and a budget stop an upgrade, and a rerun ends it", func(t *testing.T) {
		u.Create(web)
		u.Create(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: strict}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: pinned}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: pinned}, spec: {selector: {matchLabels: {app: pinned}}, template: {metadata: {labels: {app: pinned}},
  spec: {nodeSelector: {kubernetes.io/hostname: node3}, terminationGracePeriodSeconds: 1, containers: [{name: a, image: %s, command: [sleep, 1d]}]}}}}`, lab.Image)
		u.Kubectl("wait --for=condition=Available --timeout=3m deployments --all")
		address := u.Kubectl("get service web -o jsonpath={.spec.clusterIP}")
		u.Until("the Service answers", func() bool { return u.TryOn("node1", "curl -sfm 2 "+address).Status == 0 })
		u.On("node1", "systemd-run --unit probe sh -c 'while sleep 0.5; do curl -sm 10 "+address+" || echo failed; done >/tmp/answers'")

		u.writeOfflineCluster("1.34.3", hosts...)
		u.Interrupt(upgrade, said("node2: kubeadm upgrade"), func() { u.TryOn("node2", "pkill -9 kubeadm") })
		testenv.Contains(t, u.Try("machines status").Exits(1).Stdout, "Node node2: an upgrade has left it cordoned")
		u.On("node1", "test -s /var/lib/kubectl-machines/backups/*/etcd.db -a -s /var/lib/kubectl-machines/backups/*/encryption/config.yaml")
		for range 2 {
			u.Change(upgrade+" --timeout=60s").Exits(1).Has("Host node3 failed DrainBlocked").Says("PodDisruptionBudget strict", "pod default/pinned-")
			u.hasVersions("v1.34.3 v1.34.3 v1.33.4")
		}
		u.Kubectl("delete poddisruptionbudget strict")
		u.Change(upgrade).Exits(0)
		u.Settled(upgrade)
		u.hasVersions("v1.34.3 v1.34.3 v1.34.3")
		u.becomesHealthy()
		testenv.Equal(t, "the Service's answers", u.On("node1", "systemctl stop probe; sort -u /tmp/answers"), "hello")
	})
}

func TestASingleNodeIsUpgraded(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 2, lab.Bare)}
	const only = "address: node1, roles: [control-plane, worker]"
	u.writeOfflineCluster("1.33.4", only)
	u.Change(apply).Exits(0)
	u.useCluster()
	u.writeOfflineCluster("1.34.3", only)
	u.Interrupt(upgrade, func(string) bool {
		return u.TryOn("node1", "grep -q v1.34.3 /etc/kubernetes/manifests/kube-apiserver.yaml").Status == 0
	}, u.crash("node1"))
	u.Until("the API is back", func() bool { return strings.Contains(u.Try("version").Stdout, "Server Version: v1.34.3") })
	u.Change(upgrade).Exits(0).Says("is not drained")
	u.hasVersions("v1.34.3")
	u.Until("an apply has no image left to import", func() bool { return strings.Contains(u.Try("machines "+apply).Stderr, "Nothing to do.") })

	// A new server pulls its images.
	u.joinByUserData("node2", "")
	u.hasNodes("node1 node2")
}
