//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
)

// renewByHand is kubeadm's documented way: renew, take the manifests away until the pods have ended, and put them back.
const renewByHand = `for host in node1 node2 node3; do on $host sudo sh -e <<'END'
kubeadm certs renew all >/dev/null
cd /etc/kubernetes
mv manifests/*.yaml /root
while pgrep -x 'etcd|kube-apiserver|kube-scheduler|kube-controller' >/dev/null; do sleep 0.2; done
mv /root/*.yaml manifests
until curl -sfk https://127.0.0.1:6443/readyz >/dev/null && pgrep -x kube-scheduler && pgrep -x kube-controller; do sleep 0.2; done
END
done`

// balanced is three control planes behind HAProxy on node4.
type balanced struct{ *lab.User }

func (c balanced) write(settings string) {
	const roles = ", roles: [control-plane, worker]"
	c.WriteCluster("packages: install\n"+settings, "address: node1"+roles, "address: node2"+roles, "address: node3"+roles, "address: node4, roles: [load-balancer]")
}

func (c balanced) run(verb string) cost {
	return change(c.User, strings.Fields("cluster "+verb)...)
}

func BenchmarkRenewCerts(b *testing.B) {
	c := balanced{lab.Hosts(b, 4)}
	c.write("")
	c.run("apply")

	ours := c.run("renew-certs")
	ratio("renew-certs of three control planes, to the same by hand", ours, typed(c.User, renewByHand), 1.25)
}

// BenchmarkRollingChanges takes the control planes through each change, while two clients read.
func BenchmarkRollingChanges(b *testing.B) {
	c := balanced{lab.Hosts(b, 4, lab.Bare, lab.Bare, lab.Bare, lab.Preloaded)}
	c.StartAfterReboots()
	whileReading := func(what, verb string) {
		anew, kept := c.StartReader("read", lab.NewConnections), c.StartReader("read", lab.KeptConnection)
		c.run(verb)
		sent, failed := anew.Stop()
		_, failedOnKept := kept.Stop()
		figure(fmt.Sprintf("failed requests of %d during %s (on a kept connection: %d)", sent, what, len(failedOnKept)), float64(len(failed)), 0)
	}
	c.write("kubernetesVersion: v1.33.4")
	c.run("apply")
	c.run("kubeconfig --merge")
	c.Kubectl("create secret generic read")

	c.write("")
	whileReading("an upgrade", "upgrade")
	c.write("apiServer: {args: {event-ttl: 2h}}")
	whileReading("a change of settings", "apply")
	whileReading("a renewal", "renew-certs")
	whileReading("a reboot", "reboot")
}
