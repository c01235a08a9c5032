//go:build e2e

package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

func applyCluster(u *lab.User) cost {
	awaitIdle()
	return measure(u.Env, u.Program("kubectl", "machines", "cluster", "apply", "-f", "cluster.yaml", "--yes"))
}

// byHand runs what someone would type, with no pause between the lines.
func byHand(u *lab.User, script string) cost {
	awaitIdle()
	return measure(u.Env, u.Program("sh", "-ec", `on() { ssh -F .ssh/config "$@"; }
k() { on node1 sudo kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
`+script+`
k wait --for=condition=Ready --timeout=10m nodes --all
k rollout status -n kube-system deployment/coredns`))
}

func BenchmarkOneControlPlane(b *testing.B) {
	var ours, theirs, settled, logins cost
	connections := 0
	for range rounds {
		theirs = theirs.best(byHand(lab.Hosts(b, 3), `
join=$(on node1 sudo kubeadm init --kubernetes-version v1.34.3 --pod-network-cidr 10.244.0.0/16 | tail -n 2)
on node2 sudo "$join" & on node3 sudo "$join"; wait`))

		u := lab.Hosts(b, 3)
		u.WriteCluster("", "address: node1, roles: [control-plane]", "address: node2", "address: node3")
		accepted := func() (all int) {
			for n := range 3 {
				count, _ := strconv.Atoi(u.On(fmt.Sprint("node", n+1), "journalctl -u ssh | grep -c Accepted"))
				all += count
			}
			return all
		}
		before := accepted()
		ours = ours.best(applyCluster(u))
		connections = max(connections, accepted()-before)
		for range rounds {
			settled = settled.best(measure(u.Env, u.Program("kubectl", "machines", "cluster", "apply", "-f", "cluster.yaml")))
			logins = logins.best(measure(u.Env, u.Program("sh", "-ec", "for n in 1 2 3; do ssh -F .ssh/config node$n true; done")))
		}
	}
	ratio("apply of one control plane and two workers, to kubeadm by hand", ours, theirs, 1.15)
	figure("SSH connections for each host", float64(connections)/3, 1)
	figure(fmt.Sprintf("seconds that an apply with nothing to do adds to ssh true (%.2fs)", logins.time.Seconds()), (settled.time - logins.time).Seconds(), 1)
}

func BenchmarkThreeControlPlanes(b *testing.B) {
	var ours, theirs cost
	for range rounds {
		u := lab.Hosts(b, 4)
		u.Write("haproxy.cfg", fmt.Sprintf("listen api\n bind :6443\n mode tcp\n option httpchk GET /readyz\n default-server check check-ssl verify none inter 2s downinter 500ms rise 1\n"+
			" server a %s:6443\n server b %s:6443\n server c %s:6443\n", lab.Address(1), lab.Address(2), lab.Address(3)))
		theirs = theirs.best(byHand(u, `
on node4 'sudo tee -a /etc/haproxy/haproxy.cfg && sudo systemctl start haproxy' <haproxy.cfg
join=$(on node1 sudo kubeadm init --kubernetes-version v1.34.3 --pod-network-cidr 10.244.0.0/16 --upload-certs --control-plane-endpoint `+lab.Address(4)+` | grep -m1 -A2 'kubeadm join')
on node2 sudo "$join"; on node3 sudo "$join"`))

		u = lab.Hosts(b, 4)
		u.WriteCluster("", "address: node1, roles: [control-plane]", "address: node2, roles: [control-plane]", "address: node3, roles: [control-plane]", "address: node4, roles: [load-balancer]")
		ours = ours.best(applyCluster(u))
	}
	ratio("apply of three control planes, to kubeadm by hand", ours, theirs, 1.15)
}

func BenchmarkManyHosts(b *testing.B) {
	suite := &testenv.Suite{}
	b.Cleanup(suite.Stop)
	e := suite.Offline(b)
	var hosts []string
	for n := range 200 {
		hosts = append(hosts, fmt.Sprintf("{address: %q}", sshd.Simulate(b, n+1, nil).Address))
	}
	hosts[0] = strings.Replace(hosts[0], "}", ", roles: [control-plane]}", 1)
	file := testenv.WriteFile(b, "cluster.yaml", "name: a\nkubernetesVersion: v1.34.3\nnetwork: {cni: none}\nhosts: ["+strings.Join(hosts, ",")+"]")
	figure("MB to look at 200 simulated hosts", measure(e, e.Command("cluster", "apply", "-f", file, "--ssh-accept-new", "--dry-run=client")).megabytes, 150)
}
