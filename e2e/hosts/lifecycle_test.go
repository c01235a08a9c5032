//go:build e2e

package hosts

import (
	"crypto/tls"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func TestTheLifeOfACluster(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 3)}
	const (
		first  = "address: node1, roles: [control-plane]"
		second = "address: node2, labels: {disk: ssd}"
		third  = `address: node3, taints: ["gpu=true:PreferNoSchedule"]`
		charts = "charts: [{name: greeting, chart: ./chart, namespace: apps, values: values.yaml}]"
	)
	u.Write("chart/Chart.yaml", "{apiVersion: v2, name: greeting, version: 1.0.0}")
	u.Write("chart/templates/all.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: {{ .Values.text }} } }")
	u.Write("values.yaml", "text: hello")

	u.Step("bad input changes nothing", func(*testing.T) {
		u.WriteCluster("network: {cni: none, podCIDR: 172.30.0.0/16}", first, second, third+", nodeIP: 172.30.0.99")
		u.refused(apply, "node1 node2 node3", "Host node1 failed: its address 172.30.0.11 is inside", "172.30.0.99 is none of its addresses")
		u.WriteCluster("endpoint: api.lab", first, "address: node2:1, roles: [control-plane]", third)
		u.refused(apply, "node1 node3", "Host node2:1 failed: connect to", "The skipped steps need one that did not succeed")
		u.On("node2", "hostname BOX-1")
		u.On("node3", "hostname BOX-1")
		u.WriteCluster("", first, second, third)
		u.refused(apply, "node1 node2 node3", "node2 and node3 have the same name, box-1", "node set-hostname")
		u.Change("node set-hostname node3 node3").Exits(0)
		u.Settled("node set-hostname node3 node3")
	})

	u.Step("a killed init is finished", func(t *testing.T) {
		// The second host is hardened, and the first allows no tunnel.
		u.On("node1", "echo DisableForwarding yes >/etc/ssh/sshd_config.d/hard.conf; systemctl restart ssh")
		u.On("node2", "sed -i '1i umask 027' /home/lab/.bashrc; echo 'Defaults umask=0077' >/etc/sudoers.d/hard")
		u.WriteCluster(charts, first, second, third)
		u.Interrupt(apply, u.has("node1", "/var/lib/etcd/member"), u.crash("node1"))
		key := u.On("node1", "cat /etc/kubernetes/encryption/config.yaml")
		output := u.Change(apply).Exits(0).Says("node1: HalfInitialized", "hostname BOX-1")
		testenv.Equal(t, "the key", u.On("node1", "cat /etc/kubernetes/encryption/config.yaml"), key)
		testenv.Lacks(t, output.Stderr+output.Stdout, strings.Split(key, `"`)[1])
		testenv.Equal(t, "modes", u.On("node2", "stat -c %a /var/lib/kubectl-machines /etc/sysctl.d/zz-kubectl-machines.conf"), "755\n644")
		u.useCluster()
		u.hasNodes("box-1 node1 node3")
		u.hasNoTokens()
		testenv.Equal(t, "the label", u.Kubectl("get nodes -l disk=ssd -o name"), "node/box-1")
		testenv.Equal(t, "the chart", u.Kubectl("get configmap -n apps greeting -o jsonpath={.data.text}"), "hello")
	})

	u.Step("pods, Services and DNS carry traffic", func(t *testing.T) {
		u.Create(web)
		u.Kubectl("rollout status deployment/web --timeout=3m")
		for host := range strings.FieldsSeq("web.default.svc.cluster.local " + u.Kubectl("get pods -o jsonpath={.items[*].status.podIP}")) {
			u.Until(host+" answers", func() bool { return u.Try("exec deployment/web -- timeout 3 wget -qO- "+host).Stdout == "hello\n" })
		}
		u.Kubectl("create secret generic private --from-literal=word=unreadable-in-etcd")
		u.Kubectl("create configmap public --from-literal=word=plain-in-etcd")
		found := u.On("node1", "cat /var/lib/etcd/member/wal/*.wal | grep -aoE '(unreadable|plain)-in-etcd|k8s:enc:secretbox' | sort -u")
		testenv.Equal(t, "what etcd holds", found, "k8s:enc:secretbox\nplain-in-etcd")
	})

	u.Step("a second apply restarts nothing", func(t *testing.T) {
		before := u.fingerprint("node1", "node2", "node3")
		u.Settled(apply)
		u.status(0)
		testenv.Contains(t, u.Kubectl("get nodes -o yaml"), `kubectl-machines.dev/applied: '{"labels":["disk"]}'`, `'{"taints":["gpu=true:PreferNoSchedule"]}'`)
		u.Kubectl("label node box-1 own=yes")
		u.Write("values.yaml", "text: again")
		u.WriteCluster(charts, first, "address: node2, labels: {rack: a}")
		u.Change(apply).Exits(0).Says("not in the file, and left alone: node3")
		testenv.Equal(t, "the labels", u.Kubectl("get nodes -l !disk,rack=a,own=yes -o name"), "node/box-1")
		testenv.Equal(t, "the chart", u.Kubectl("get configmap -n apps greeting -o jsonpath={.data.text}"), "again")
		testenv.Equal(t, "the hosts", u.fingerprint("node1", "node2", "node3"), before)
	})

	u.Step("a stopped kubelet is named at once", func(*testing.T) {
		u.On("node2", "systemctl stop kubelet")
		u.refused(apply, "node1 node2", "it does not run kubelet", "run `sudo systemctl start kubelet` on node2")
		u.status(1)
		u.On("node2", "systemctl start kubelet")
		u.Change(apply).Exits(0)
	})

	u.Step("bad requests are refused", func(*testing.T) {
		u.WriteCluster("kubernetesVersion: v1.36.0", first, second)
		u.refused(upgrade, "node1 node2", "one minor at a time")
		u.WriteCluster("kubernetesVersion: v1.33.4", first, second)
		u.refused(upgrade, "node1 node2", "would be a downgrade")
		u.WriteCluster("name: other", first)
		u.refused(apply, "node1", "belongs to another cluster: name lab")
		u.refused("node remove node1", "node1", "no control plane would be left")
		u.refused("node set-hostname node2 other", "node2", "node remove box-1")
		u.WriteCluster("", first, second)
	})

	u.Step("a worker leaves, and joins in three ways", func(t *testing.T) {
		u.On("node3", "mkdir -p /var/lib/etcd/member") // An etcd of its own is not ours to delete.
		u.Change("node remove node3").Exits(0)
		u.Settled("node remove node3")
		u.On("node3", "rmdir /var/lib/etcd/member")
		u.hasNodes("box-1 node1")
		u.refused("node add node3 --role control-plane", "node1 node3", "one control plane's own address")

		u.On("node3", "chsh -s /usr/bin/fish lab")
		u.Interrupt("node add node3", u.has("node3", "/etc/kubernetes/bootstrap-kubelet.conf -o -e /run/kubectl-machines/kubeadm.yaml"))
		u.Change("node add node3").Exits(0)
		u.Settled("node add node3")
		u.hasNoTokens()
		u.Change("node remove " + lab.Address(3)).Exits(0)

		u.joinByUserData("node3", "--label pool=a --taint own:NoSchedule --node-network 172.30.0.0/24")
		u.hasNodes("box-1 node1 node3")
		testenv.Contains(t, u.Kubectl("get nodes -l pool=a -o jsonpath={.items[*].spec.taints[*].key}"), "own")
		u.Change("node remove node3").Exits(0)
	})

	u.Step("renewed certificates are served", func(t *testing.T) {
		served := func(name string) (serial string, err error) {
			config, err := clientcmd.BuildConfigFromFlags("", u.Vars["KUBECONFIG"])
			testenv.Must(t, err)
			config.ServerName = name
			trust, err := rest.TLSConfigFor(config)
			testenv.Must(t, err)
			conn, err := (&tls.Dialer{Config: trust}).DialContext(t.Context(), "tcp", lab.Address(1)+":6443")
			if err != nil {
				return "", err
			}
			return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.String(), conn.Close()
		}
		old, err := served("kubernetes")
		testenv.Must(t, err)
		u.WriteCluster("certSANs: [api.lab.test]", first, second)
		testenv.Equal(t, "the problem", u.status(1).Problems[0].Reason, "MissingSANs")
		u.Change("cluster renew-certs -f cluster.yaml").Exits(0)
		serial, err := served("api.lab.test")
		testenv.Must(t, err)
		testenv.Lacks(t, serial, old)
		testenv.Contains(t, u.Kubectl("get configmap -n kube-system kubeadm-config -o yaml"), "api.lab.test", "encryption-provider-config")
	})

	u.Step("a host of another cluster is refused", func(t *testing.T) {
		u.Start(u.Program("podman", "cp", filepath.Join(apiserver.Root(), "bin", "kubectl-machines"), "node3:/usr/bin/"))().Exits(0)
		u.On("node3", "kubectl machines cluster init --local --cni none --packages preinstalled --yes; kubectl machines cluster status --local")
		u.On("node3", "kubectl machines cluster kubeconfig --local --merge")
		testenv.Equal(t, "the taints", u.On("node3", "kubectl get node node3 -o jsonpath={.spec.taints}"), "")
		u.refused("node add node3", "node3", "belongs to another cluster: name machines, endpoint 172.30.0.13:6443, CA sha256:")
		u.WriteCluster("", first, "address: node3, roles: [control-plane]")
		u.refused(apply, "node1 node3", "belong to different clusters")
		u.refused(upgrade, "node1 node3", "belong to different clusters")
		u.Change("cluster reset node3").Exits(0)
		u.WriteCluster("endpoint: "+lab.Address(1), "address: node3, roles: [control-plane]")
		u.refused(apply, "node3", "a cluster already answers at")
	})

	u.Step("a reset is followed by a new apply", func(t *testing.T) {
		u.WriteCluster("", first, second)
		u.Try("machines cluster reset -f cluster.yaml").Exits(1).Says("no terminal")
		u.Change("cluster reset -f cluster.yaml").Exits(0)
		u.Settled("cluster reset -f cluster.yaml")
		testenv.Contains(t, u.On("node1", "ls /etc/kubernetes/encryption"), ".old")
		u.Change(apply).Exits(0)
		u.Change("cluster kubeconfig -f cluster.yaml --merge").Exits(1).Says("another cluster called lab")
		u.Write("kubeconfig", u.Kubectl("machines cluster kubeconfig -f cluster.yaml"))
		u.hasNodes("box-1 node1")
	})
}
