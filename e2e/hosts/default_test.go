//go:build e2e

package hosts

import (
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// ownAptEntry is what kubernetes.io tells people to set up: our repository, but in another file and with a binary keyring.
const ownAptEntry = `repository=https://pkgs.k8s.io/core:/stable:/v1.34/deb
keyring=/etc/apt/keyrings/kubernetes-apt-keyring.gpg
curl -fsS $repository/Release.key | sed '1,/^$/d; /^=/,$d' | base64 -d >$keyring
echo "deb [signed-by=$keyring] $repository/ /" >/etc/apt/sources.list.d/k8s.list`

// aptWorks fails if apt cannot read one of its repositories.
const aptWorks = "apt-get update --error-on=any"

// useManifests returns the flag that gives the plugin the pinned manifests, or skips the test.
func useManifests(t *testing.T) string { return " --manifests-from " + testenv.Data(t, "addons") }

func TestTheDefaultCluster(t *testing.T) {
	apply := apply + useManifests(t)
	u := user{lab.HostsWithoutCNI(t, 3, lab.Containerd2, lab.Containerd17, lab.Bare)}
	nodes := []string{"node1", "node2", "node3"}

	u.Step("stock hosts become Nodes that take pods", func(t *testing.T) {
		u.dropContainerdConfig("node2")
		u.isBare("node3")
		u.On("node3", ownAptEntry+"\n"+aptWorks)
		testenv.Equal(t, "the images of node1", u.On("node1", "ctr -n k8s.io images list -q"), "")

		u.WriteDefaultCluster("ssh: {user: lab}", "address: node1, roles: [control-plane]", "address: node2", "address: node3")
		u.Change(apply).Exits(0)
		u.useCluster()
		u.takePods(nodes...)
		u.runsContainerd("node1", "2")
		u.runsContainerd("node2", "1.7")
		u.runsContainerd("node3", "1.6")
		u.On("node3", aptWorks)
	})

	u.Step("pods, DNS and a Service work over Flannel", func(t *testing.T) {
		u.carryTraffic(nodes...)
		_, address := u.echoPod("node2")
		testenv.Contains(t, u.On("node1", "ip route get "+address), "dev flannel.1")
	})

	u.Step("a second apply has nothing to do", func(t *testing.T) {
		before := u.fingerprint(nodes...)
		u.Settled(apply)
		u.status(0)
		testenv.Equal(t, "the hosts", u.fingerprint(nodes...), before)
	})

	u.Step("a reset leaves nothing of Flannel", func(t *testing.T) {
		const traces = "find /run /etc/cni -xdev -name subnet.env -o -name '*flannel.conflist'; ip -o link"
		testenv.Contains(t, u.On("node1", traces), "/run/flannel/subnet.env", "10-flannel.conflist", "flannel.1")
		u.Change("cluster reset -f cluster.yaml").Exits(0)
		for _, node := range nodes {
			testenv.Lacks(t, u.On(node, traces), "flannel")
		}
	})
}
