//go:build e2e

package hosts

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// plainKubeadm is what kubernetes.io tells people to install.
const plainKubeadm = `repository=https://pkgs.k8s.io/core:/stable:/v1.33/deb
curl -fsS $repository/Release.key >/etc/apt/keyrings/kubernetes.asc
echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository/ /" >/etc/apt/sources.list.d/kubernetes.list
apt-get update
apt-get install --yes --no-install-recommends kubeadm kubelet kubectl
apt-mark hold kubeadm kubelet kubectl
containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/; s#/usr/lib/cni#/opt/cni/bin#' >/etc/containerd/config.toml
systemctl restart containerd
systemctl enable kubelet
sysctl -w net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1`

func TestAClusterOfPlainKubeadmIsImported(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 2, lab.Containerd17)}
	u.On("node1", plainKubeadm)
	u.On("node2", plainKubeadm)
	u.Stdin = `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
networking: {podSubnet: 10.244.0.0/16}
apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}`
	u.On("node1", "cat >/root/kubeadm.yaml; kubeadm init --config /root/kubeadm.yaml")
	u.Stdin = ""
	u.On("node2", u.On("node1", "kubeadm token create --print-join-command"))
	u.Write("kubeconfig", u.On("node1", "cat /etc/kubernetes/admin.conf"))
	u.hasNodes("node1 node2")
	u.Kubectl("rollout status -n kube-system --timeout=5m deployment/coredns daemonset/kube-proxy")

	var file string
	u.Step("applying the imported file restarts nothing", func(t *testing.T) {
		file = u.Kubectl("machines cluster import")
		t.Log(file)
		testenv.Contains(t, file, "event-ttl: 2h")
		testenv.Equal(t, "the comments, of which two are in every file", strings.Count(file, "#"), 2)
		u.Write("cluster.yaml", file)
		before := append(u.fingerprint("node1", "node2"), u.containers("node1"), u.containers("node2"))
		u.Change(apply).Exits(0)
		u.Settled(apply)
		u.status(0)
		testenv.Equal(t, "the hosts", append(u.fingerprint("node1", "node2"), u.containers("node1"), u.containers("node2")), before)
	})

	u.Step("an upgrade keeps the argument", func(t *testing.T) {
		u.Write("cluster.yaml", strings.Replace(file, "v1.33.4", "v1.34.3", 1))
		u.Change(upgrade).Exits(0).Has("Deployment kube-system/coredns done")
		u.hasVersions("v1.34.3 v1.34.3")
		testenv.Contains(t, u.On("node1", "pgrep -a kube-apiserver"), "--event-ttl=2h")
		u.Settled(apply)
	})
}
