//go:build e2e

package hosts

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const (
	proxyPassword  = "proxy-secret"
	mirrorPassword = `mirror's "secret" $x`

	mirror       = `{mirrors: ["https://` + lab.MirrorAddress + `"], ca: mirror.pem, loginFromEnv: MIRROR_LOGIN, fallback: false}`
	behindAProxy = `packages: install
proxy: {url: "http://` + lab.ProxyAddress + `", loginFromEnv: PROXY_LOGIN}
registries:
  registry.k8s.io: ` + mirror + `
  "*": ` + mirror + "\n"
)

// TestHostsBehindAProxy has two control planes and no load balancer, so each Node also gets its own HAProxy through the proxy.
func TestHostsBehindAProxy(t *testing.T) {
	slow(t)
	u := user{lab.Hosts(t, 3, lab.Containerd2, lab.Containerd17, lab.Bare)}
	nodes := []string{"node1", "node2", "node3"}
	u.StartMirror("puller:" + mirrorPassword)
	u.StartProxy("user:" + proxyPassword)
	write := func(settings, worker string) {
		u.WriteCluster(behindAProxy+settings, "address: node1, roles: [control-plane]", "address: node2, roles: [control-plane]", "address: node3"+worker)
	}
	maxPods := func() string { return u.Kubectl("get nodes -o jsonpath={.items[*].status.capacity.pods}") }
	keepsSecrets := func(output testenv.Output) {
		u.T.Helper()
		stored := u.Kubectl("get configmaps,daemonsets,pods -n kube-system -o yaml")
		testenv.Lacks(u.T, output.Stdout+output.Stderr+stored, proxyPassword, "mirror's", "_proxy", "_PROXY")
		for _, node := range nodes {
			const readable = "find /etc /var/lib/kubectl-machines /var/lib/kubelet /var/log -type f -perm -o+r ! -name environment -exec grep -lE \"proxy-secret|mirror's\" {} + || :"
			testenv.Equal(u.T, "the files on "+node+" that show anyone a password", u.On(node, readable), "")
		}
	}
	const ownMaxPods = ", kubelet: {config: {maxPods: 60}}"

	u.Step("bare hosts become a cluster", func(t *testing.T) {
		u.TryOn("node3", aptWorks).Exits(100)
		u.On("node1", "echo https_proxy=http://user:"+proxyPassword+"@"+lab.ProxyAddress+" >>/etc/environment")
		write("kubernetesVersion: v1.33.4\nkubelet: {config: {maxPods: 50}}", ownMaxPods)
		u.refused(apply, "node2", "MIRROR_LOGIN is not set")
		u.Vars["PROXY_LOGIN"] = "user:" + proxyPassword
		u.Vars["MIRROR_LOGIN"] = "puller:" + mirrorPassword
		output := u.Change(apply).Exits(0)
		u.useCluster()
		keepsSecrets(output)
		u.carryTraffic(nodes...)
		testenv.Equal(t, "the Nodes' most pods", maxPods(), "50 50 60")
		testenv.Equal(t, "the endpoint", u.status(0).Endpoint, "127.0.0.1:7445")
	})

	u.Step("the hosts' logins stay, through an upgrade", func(t *testing.T) {
		delete(u.Vars, "PROXY_LOGIN")
		delete(u.Vars, "MIRROR_LOGIN")
		u.Settled(apply)
		write("kubelet: {config: {maxPods: 50}}", ownMaxPods)
		keepsSecrets(u.Change(upgrade).Exits(0))
		u.Settled(apply)
		testenv.Equal(t, "the Nodes' most pods", maxPods(), "50 50 60")
		testenv.Contains(t, u.Kubectl("get configmap -n kube-system kube-proxy -o yaml"), "https://127.0.0.1:7445")
		testenv.Contains(t, u.On("node3", "cat /etc/kubernetes/kubelet.conf"), "https://127.0.0.1:7445")
	})

	u.Step("a wrong login and a bad value for the kubelet are rolled back", func(*testing.T) {
		u.Vars["MIRROR_LOGIN"] = "puller:wrong"
		u.Change(apply).Exits(1).Has("Host node1 failed RolledBack").Says("can no longer pull")
		delete(u.Vars, "MIRROR_LOGIN")
		write("kubelet: {config: {maxPods: 50}}", ", kubelet: {config: {imageGCHighThresholdPercent: 200}}")
		u.Change(apply).Exits(1).Has("Host node3 failed RolledBack").Says("imageGCHighThresholdPercent")
	})

	u.Step("the kubelets go back to their defaults, and the images move to another repository", func(t *testing.T) {
		write("  "+lab.MirrorAddress+": {ca: mirror.pem, loginFromEnv: MIRROR_LOGIN}\nimageRepository: "+lab.MirrorAddress, "")
		keepsSecrets(u.Change(apply).Exits(0))
		u.Settled(apply)
		u.Kubectl("rollout status -n kube-system --timeout=5m daemonset/kube-proxy deployment/coredns")
		u.Until("no pod has an image of the old repository", func() bool {
			return !strings.Contains(u.Kubectl("get pods -n kube-system -o jsonpath={..spec.containers[*].image}"), "registry.k8s.io")
		})
		testenv.Equal(t, "the Nodes' most pods", maxPods(), "110 110 110")
		u.becomesHealthy()
	})

	u.Step("a reset leaves no login", func(t *testing.T) {
		u.Change("cluster reset -f cluster.yaml").Exits(0)
		u.Settled("cluster reset -f cluster.yaml")
		testenv.Equal(t, "the files with a password", u.On("node3", "grep -rlE \"proxy-secret|mirror's\" /etc /var/lib/kubectl-machines || :"), "")
		testenv.Lacks(t, u.On("node3", "ss -tln"), "7445")
	})
}
