//go:build e2e

package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// hasMembers asks etcd itself, and HAProxy's file.
func (u user) hasMembers(through string, names ...string) {
	u.T.Helper()
	list := u.etcdMembers(through)
	testenv.Equal(u.T, "the number of members in "+list, strings.Count(list, "peerURLs"), len(names))
	testenv.Lacks(u.T, list, "isLearner")
	for _, name := range names {
		testenv.Contains(u.T, list, fmt.Sprintf(`"name":%q`, name))
	}
	testenv.Equal(u.T, "the balancer's servers", strings.Fields(u.On("node4", `awk '$1 == "server" { print $2 }' /etc/haproxy/haproxy.cfg`)), names)
}

func (u user) etcdMembers(host string) string {
	return u.On(host, "cd /etc/kubernetes/pki/etcd; curl -s --cacert ca.crt --cert peer.crt --key peer.key -d {} https://127.0.0.1:2379/v3/cluster/member/list")
}

func TestThreeControlPlanes(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 4)}
	const balancer = "address: node4, roles: [load-balancer]"
	member := func(n int) string { return fmt.Sprintf("address: node%d, roles: [control-plane, worker]", n) }
	secretIsRead := func() {
		u.T.Helper()
		u.Until("the Secret is read", func() bool {
			return u.Try("get secret before --request-timeout=5s -o jsonpath={.data.word}").Stdout == "a2VwdA=="
		})
	}

	u.Step("one grows to three, through a killed join", func(t *testing.T) {
		u.WriteCluster("", member(1), balancer)
		u.Change(apply).Exits(0)
		u.useCluster()
		u.Kubectl("create secret generic before --from-literal=word=kept")

		// Cut off from its peers, the new member stays a learner.
		u.On("node2", "iptables -I INPUT -p tcp --dport 2380 -j REJECT; iptables -I OUTPUT -p tcp --dport 2380 -j REJECT")
		u.WriteCluster("", member(1), member(2), member(3), balancer)
		u.Interrupt(apply, func(string) bool { return strings.Contains(u.etcdMembers("node1"), "isLearner") }, u.crash("node2"))
		u.On("node2", "iptables -D INPUT -p tcp --dport 2380 -j REJECT; iptables -D OUTPUT -p tcp --dport 2380 -j REJECT")
		testenv.Lacks(t, u.On("node4", "cat /etc/haproxy/haproxy.cfg"), "node2")
		u.Change(apply).Exits(0).Says("node2: HalfJoined", "remove its old member of etcd")
		u.hasMembers("node1", "node1", "node2", "node3")
		u.hasNodes("node1 node2 node3")
		u.hasNoTokens()
		u.Settled(apply)
		u.becomesHealthy()
		testenv.Equal(t, "the balancer's view", u.status(0).Hosts[2].Balancer, "UP")
		const key = "cat /etc/kubernetes/encryption/config.yaml"
		testenv.Equal(t, "the key", u.On("node3", key), u.On("node1", key))
	})

	u.Step("the first dies, and is removed", func(*testing.T) {
		u.Lab("rm", "node1")
		secretIsRead()
		u.Until("etcd has a leader", func() bool { return u.Try("create configmap after --request-timeout=5s").Status == 0 })
		u.Change(apply).Exits(1).Has("Host node1 failed Unreachable", "Host node2 unchanged")
		u.refused("node remove node2", "node2 node3", "etcd would lose its quorum")
		u.hasMembers("node2", "node1", "node2", "node3")
		u.Change("node remove node1").Exits(1).Says("--unreachable")
		u.Change("node remove node1 --unreachable").Exits(0).Says("the host is not reset")
		u.hasMembers("node2", "node2", "node3")
		u.hasNodes("node2 node3")
	})

	u.Step("a replacement joins, and a live one leaves", func(*testing.T) {
		u.Lab("up", "4")
		u.Change("node add node1 --role control-plane").Exits(0)
		u.hasMembers("node2", "node1", "node2", "node3")
		u.On("node1", "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://"+lab.Address(1)+":6443 get secret before")
		u.Change("node remove node3").Exits(0)
		u.hasMembers("node2", "node1", "node2")
		secretIsRead()
	})

	u.Step("expired certificates are renewed", func(t *testing.T) {
		u.WriteCluster("", member(1), member(2), balancer)
		for _, host := range []string{"node1", "node2"} {
			u.On(host, `cd /etc/kubernetes/pki
printf '%s\n' 'apiVersion: kubeadm.k8s.io/v1beta4' 'kind: ClusterConfiguration' 'kubernetesVersion: v1.34.3' 'certificateValidityPeriod: 1s' >/tmp/short.yaml
kubeadm certs renew all --config /tmp/short.yaml
pem=/var/lib/kubelet/pki/kubelet-client-current.pem
openssl req -new -key $pem -subj /O=system:nodes/CN=system:node:$(uname -n) | openssl x509 -req -CA ca.crt -CAkey ca.key -days -1 >/tmp/pem
openssl pkey -in $pem >>/tmp/pem; cat /tmp/pem >$pem`)
			u.Start(u.Program("podman", "restart", "--time=0", host))().Exits(0)
		}
		u.Lab("up", "4")
		testenv.Contains(t, u.Try("machines cluster status -f cluster.yaml").Exits(1).Stdout, "have expired", "renew-certs")
		u.Change("cluster renew-certs -f cluster.yaml").Exits(0)
		u.useCluster()
		secretIsRead()
		u.becomesHealthy()
	})

	u.Step("a reset frees the balancer too", func(t *testing.T) {
		u.Change("cluster reset -f cluster.yaml").Exits(0)
		u.Settled("cluster reset -f cluster.yaml")
		testenv.Lacks(t, u.On("node4", "cat /etc/haproxy/haproxy.cfg; ss -tln"), "6443")
	})
}

func TestAControlPlaneLeavesWithTheWorkerThatBalances(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 3)}
	u.WriteCluster("", "address: node1, roles: [control-plane]", "address: node2, roles: [control-plane]", "address: node3, roles: [worker, load-balancer]")
	u.Change(apply).Exits(0)
	u.useCluster()
	u.Change("node remove node2 node3").Exits(0)
	u.hasNodes("node1")
	testenv.Lacks(t, u.On("node3", "cat /etc/haproxy/haproxy.cfg"), "node2")
}
