//go:build e2e

// Package hosts tests clusters on the lab's hosts. -short leaves out the slow scenarios.
package hosts

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const (
	apply   = "cluster apply -f cluster.yaml"
	upgrade = "cluster upgrade -f cluster.yaml"
)

type user struct{ *lab.User }

func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("runs in make e2e-full")
	}
}

func (u user) useCluster() { u.Change("cluster kubeconfig -f cluster.yaml --merge").Exits(0) }

func (u user) status(exit int) ops.Status {
	u.T.Helper()
	var document struct{ Status ops.Status }
	testenv.Must(u.T, json.Unmarshal([]byte(u.Try("machines cluster status -f cluster.yaml -o json").Exits(exit).Stdout), &document))
	return document.Status
}

func (u user) becomesHealthy() {
	u.T.Helper()
	u.Until("all is well", func() bool { return u.Try("machines cluster status -f cluster.yaml").Status == 0 })
}

func (u user) isBare(host string) {
	u.T.Helper()
	testenv.Lacks(u.T, u.On(host, "ls /usr/bin"), "containerd", "kubeadm", "kubelet")
}

// dropContainerdConfig leaves containerd running with no config.toml, as Ubuntu's package does.
func (u user) dropContainerdConfig(host string) {
	u.T.Helper()
	u.On(host, "rm -r /etc/containerd; systemctl restart containerd")
}

// runsContainerd waits until the Node reports a version that starts with the given one.
func (u user) runsContainerd(node, version string) {
	u.T.Helper()
	u.Until(node+" runs containerd "+version, func() bool {
		runtime := u.Try("get node -o jsonpath={.status.nodeInfo.containerRuntimeVersion}", node).Stdout
		return strings.HasPrefix(runtime, "containerd://"+version+".")
	})
}

func (u user) hasNodes(names string) {
	u.T.Helper()
	testenv.Equal(u.T, "Nodes", u.Kubectl("get nodes -o jsonpath={.items[*].metadata.name}"), names)
	u.Kubectl("wait --for=condition=Ready --timeout=3m nodes --all")
}

// joinByUserData also waits for the Node, which registers only after kubeadm has ended.
func (u user) joinByUserData(host, flags string) {
	u.T.Helper()
	u.Stdin = u.Kubectl("machines node cloud-init " + flags)
	u.On(host, "cat >/root/user-data; chmod +x /root/user-data; /root/user-data")
	u.Stdin = ""
	u.Kubectl("wait --for=create --timeout=2m node/" + host)
}

func (u user) hasNoTokens() {
	u.T.Helper()
	testenv.Equal(u.T, "join tokens", u.Kubectl("get secrets -A -o name --field-selector type=bootstrap.kubernetes.io/token"), "")
}

// fingerprint changes if a service restarts, or a file of ours or of kubeadm's is written.
func (u user) fingerprint(hosts ...string) (all []string) {
	for _, host := range hosts {
		all = append(all, u.On(host, `systemctl show -p InvocationID containerd; [ ! -e /etc/kubernetes/kubelet.conf ] || systemctl show -p InvocationID kubelet
find /etc/kubernetes /etc/containerd /etc/sysctl.d /etc/apt /var/lib/kubectl-machines -type f -printf '%p %T@\n' 2>/dev/null | sort`))
	}
	return all
}

// refused fails the test unless the command names the causes, and leaves the hosts as they are.
func (u user) refused(line string, hosts string, causes ...string) {
	u.T.Helper()
	before := u.fingerprint(strings.Fields(hosts)...)
	u.Change(line).Exits(1).Says(causes...)
	testenv.Equal(u.T, "the hosts", u.fingerprint(strings.Fields(hosts)...), before)
}

func (u user) has(host, path string) func(string) bool {
	return func(string) bool { return u.TryOn(host, "test -e "+path).Status == 0 }
}

func said(text string) func(string) bool {
	return func(stderr string) bool { return strings.Contains(stderr, text) }
}

// crash ends kubeadm, which would else finish without us.
func (u user) crash(host string) func() { return func() { u.On(host, "pkill -9 kubeadm") } }

// web is a Service of two pods on different Nodes, with a budget.
const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}]
      containers:
      - name: web
        image: ` + lab.Image + `
        command: [sh, -c, "echo hello > /tmp/index.html; exec httpd -f -h /tmp"]
        readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
`
