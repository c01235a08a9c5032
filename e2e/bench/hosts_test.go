//go:build e2e

package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

func applyCommand(u *lab.User, more ...string) *exec.Cmd {
	return u.Program("kubectl", append(strings.Fields("machines cluster apply -f cluster.yaml"), more...)...)
}

func applyCluster(u *lab.User, flags ...string) cost {
	return change(u, append([]string{"cluster", "apply"}, flags...)...)
}

// change measures a command of the plugin on cluster.yaml, once the machine is idle.
func change(u *lab.User, args ...string) cost {
	awaitIdle()
	return measure(u.Env, u.Program("kubectl", slices.Concat([]string{"machines"}, args, []string{"-f", "cluster.yaml", "--yes"})...))
}

// typed runs what someone would type, with no pause between the lines.
func typed(u *lab.User, script string) cost {
	awaitIdle()
	return measure(u.Env, u.Program("sh", "-ec", `on() { ssh -F .ssh/config "$@"; }
k() { on node1 sudo kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
init() { on node1 sudo kubeadm init --kubernetes-version v1.34.3 --pod-network-cidr 10.244.0.0/16 "$@" >init.log; }
`+script))
}

// byHand is typed, and then waits for the Nodes and DNS.
func byHand(u *lab.User, script string) cost {
	return typed(u, script+`
k wait --for=condition=Ready --timeout=10m nodes --all
k rollout status -n kube-system deployment/coredns`)
}

// sshLogins counts the connections that the first hosts have accepted.
func sshLogins(u *lab.User, hosts int) (all int) {
	for n := range hosts {
		all += strings.Count(u.On(fmt.Sprint("node", n+1), "journalctl -u ssh"), "Accepted")
	}
	return all
}

// BenchmarkDefaultCluster starts both sides from hosts that have Kubernetes and its images. Both pull Flannel's.
func BenchmarkDefaultCluster(b *testing.B) {
	manifests := "--manifests-from=" + testenv.Data(b, "addons")
	flannel := testenv.ReadFile(b, testenv.Data(b, "addons", "flannel", "v0.28.9", "kube-flannel.yml"))
	var ours, theirs, settled, logins cost
	connections := 0
	for range rounds {
		u := lab.HostsWithoutCNI(b, 3)
		u.Write("kube-flannel.yml", flannel)
		theirs = theirs.best(byHand(u, `
for host in node1 node2 node3; do
	on $host sudo sysctl -w net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
done
init
k apply -f - <kube-flannel.yml
join=$(tail -n 2 init.log)
on node2 sudo "$join" &
on node3 sudo "$join"
wait $!
k rollout status -n kube-flannel daemonset/kube-flannel-ds`))

		u = lab.HostsWithoutCNI(b, 3)
		u.WriteDefaultCluster("", "address: node1, roles: [control-plane]", "address: node2", "address: node3")
		before := sshLogins(u, 3)
		ours = ours.best(applyCluster(u, manifests))
		connections = max(connections, sshLogins(u, 3)-before)
		for range rounds {
			settled = settled.best(measure(u.Env, applyCommand(u, manifests)))
			logins = logins.best(measure(u.Env, u.Program("sh", "-ec", "for n in 1 2 3; do ssh -F .ssh/config node$n true; done")))
		}
	}
	ratio("apply of one control plane, two workers and Flannel, to the same by hand", ours, theirs, 1.15)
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
init --upload-certs --control-plane-endpoint `+lab.Address(4)+`
join=$(grep -m1 -A2 'kubeadm join' init.log)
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
