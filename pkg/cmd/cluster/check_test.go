package cluster_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// These tests show what is refused, on simulated hosts. e2e/hosts shows what is done, on real ones.

var suite testenv.Suite

func run(t *testing.T, verb, settings string, hosts ...string) testenv.Output {
	text := "name: prod\nkubernetesVersion: v1.34.3\nnetwork: {cni: none}\n"
	if key, _, _ := strings.Cut(settings, " "); key != "" && strings.Contains(text, key) {
		text = strings.Replace(text, key, "#", 1)
	}
	file := testenv.WriteFile(t, "cluster.yaml", text+settings+"\nhosts: [{"+strings.Join(hosts, "}, {")+"}]")
	return suite.Offline(t).Run(append(strings.Fields("cluster "+verb), "-f", file, "--ssh-accept-new", "-o", "json")...)
}

func controlPlane(address string) string {
	return fmt.Sprintf("address: %q, roles: [control-plane]", address)
}
func worker(address string) string { return fmt.Sprintf("address: %q", address) }

func newCA(t *testing.T) string {
	chain, _, err := cert.GenerateSelfSignedCertKey("kubernetes", nil, nil)
	testenv.Must(t, err)
	return sshd.File(string(chain))
}

func TestAnUnfitHostStopsANewCluster(t *testing.T) {
	for _, c := range []struct {
		facts           sshd.Facts
		settings, cause string
	}{
		{sshd.Facts{"cpus": "1"}, "", "1 CPU"},
		{sshd.Facts{"memory": "1000000"}, "", "976 MB"},
		{sshd.Facts{"port": "0016\n192B"}, "", "port 6443"},
		{sshd.Facts{"now": "1000000000"}, "", "clock"},
		{sshd.Facts{"route": ""}, "", "no default route"},
		{sshd.Facts{"address": "eth0 192.0.2.1/24\neth0 2001:db8::1/64", "route": "6 default dev eth0"}, "", "no default route for IPv4"},
		{sshd.Facts{"containerd": "1.4.13~ds1"}, "", "needs 1.6 or later"},
		{sshd.Facts{"containerd": "1.7.28"}, "kubernetesVersion: v1.38.0", "needs 2.0 or later"},
		{nil, "kubernetesVersion: v1.31.9\npackages: preinstalled", "needs conntrack"},
		{sshd.Facts{"hostname": "a$(reboot);'\x1b"}, "", "cannot be a Node's name"},
		{sshd.Facts{"hostname": "localhost.localdomain"}, "", "set-hostname"},
		{sshd.Facts{"hostname": "HOST2"}, "", "the same name, host2"},
		{sshd.Facts{"machineID": sshd.File(fmt.Sprintf("%032x", 2))}, "", "the same machine ID"},
		{sshd.Facts{"has": "apt-get"}, "", "systemd"},
		{sshd.Facts{"has": "systemd"}, "", "neither apt nor dnf"},
		{sshd.Facts{"kubelet": "v1.33.0"}, "packages: preinstalled", "kubelet v1.33.0"},
		{sshd.Facts{"has": "systemd\napt-get\ncgroup-v1"}, "kubernetesVersion: v1.35.0", "cgroup v1"},
		{sshd.Facts{"address": "eth0 192.0.2.1/24\neth1 10.100.0.1/24"}, "", "10.100.0.1 is inside the cluster's CIDR 10.96.0.0/12"},
		{nil, "network: {cni: none, podCIDR: 10.244.0.0/24}", "room for 1 Node"},
		{nil, "network: {cni: none, podCIDR: '10.244.0.0/16,fd00:1::/56', serviceCIDR: '10.96.0.0/12,fd00:2::/112'}", "each family"},
		{sshd.Facts{"other": "k3s"}, "", "it runs k3s"},
		{sshd.Facts{"file": "/var/lib/etcd/member"}, "", "another cluster"},
		{sshd.Facts{"file": "/etc/kubernetes/pki/ca.crt", "ca": newCA(t)}, "", "CA sha256:"},
		{sshd.Facts{"mark": sshd.File(`{"format":2}`)}, "", "later release"},
		{nil, "images: [none/*.tar]", "no image archive matches"},
		{nil, "addons: {hcloud-csi: {version: v9.9.9}}", "needs the hash"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			first, second := sshd.Simulate(t, 1, c.facts), sshd.Simulate(t, 2, sshd.Facts{"todo": "swap"})
			output := run(t, "apply --yes", c.settings, controlPlane(first.Address), worker(second.Address)).Exits(1).Says(c.cause, "next: ")
			testenv.Lacks(t, output.Stderr, "\x1b")
			testenv.Equal(t, "changes", first.Changes.Load()+second.Changes.Load(), 0)
		})
	}
}

func TestAllProblemsComeTogether(t *testing.T) {
	first, second := sshd.Simulate(t, 1, sshd.Facts{"cpus": "1", "port": "192B"}), sshd.Simulate(t, 2, sshd.Facts{"route": ""})
	run(t, "apply --yes", "", controlPlane(first.Address), worker(second.Address)).Exits(1).Says("1 CPU", "port 6443", second.Address+" failed: it has no default route")
}

func TestThePlanComesBeforeTheQuestion(t *testing.T) {
	h := sshd.Simulate(t, 1, sshd.Facts{"hostname": "BOX-1", "firewall": "ufw", "todo": "swap", "route": "4 default dev eth0\n4 10.0.0.0/8 dev wg0"})
	run(t, "apply", "", controlPlane(h.Address)).Exits(1).
		Says("Fresh (hostname BOX-1, 192.0.2.1, Debian)", "turn swap off", "as control-plane box-1", "ufw is active", "6443/tcp", "route to 10.0.0.0/8 overlaps", "add --yes")
	testenv.Equal(t, "connections and changes", [2]int32{h.Connections.Load(), h.Changes.Load()}, [2]int32{1, 0})
}

func TestWhatMayWorkGetsAWarning(t *testing.T) {
	h := sshd.Simulate(t, 1, sshd.Facts{"containerd": "1.6.20~ds1", "firewall": "firewalld"})
	run(t, "apply --dry-run=client", "", controlPlane(h.Address)).Exits(0).Says(
		"containerd 1.6.20~ds1 is expected to work", "VXLAN has no authentication",
		"--zone=trusted --add-source=10.244.0.0/16", "--zone=trusted --add-source=10.96.0.0/12")
}

func TestUnknownIsNotFresh(t *testing.T) {
	h, dead := sshd.Simulate(t, 1, nil), suite.Offline(t).FreeAddress()
	run(t, "apply --yes", "endpoint: api.example.com", controlPlane(h.Address), controlPlane(dead)).Exits(1).
		Has("Host "+dead+" failed Unreachable", "Host "+h.Address+" skipped DependencyFailed")
	run(t, "apply --dry-run=client", "", controlPlane(h.Address), worker(dead)).Exits(1).Has("Host " + h.Address + " planned")
	run(t, "apply --dry-run=client", "", controlPlane(h.Address), controlPlane(sshd.Simulate(t, 2, nil).Address)).Exits(0).Says("start its own HAProxy")
	testenv.Equal(t, "changes", h.Changes.Load(), 0)
}

// The marks are those that the first release writes.
func TestOnlyOurMarkResumesAnInit(t *testing.T) {
	stopped := func(n int, mark string) *sshd.Simulated {
		return sshd.Simulate(t, n, sshd.Facts{"file": "/etc/kubernetes/pki/ca.crt\n/etc/kubernetes/manifests/kube-apiserver.yaml", "ca": newCA(t), "mark": sshd.File(mark)})
	}
	fresh, half := sshd.Simulate(t, 1, nil), stopped(2, `{"format":1,"cluster":"prod","stage":"init","etcd":true}`)
	for _, result := range run(t, "apply --dry-run=client", "endpoint: api.example.com", controlPlane(fresh.Address), controlPlane(half.Address)).Exits(0).Results() {
		if result.Action == "initialize" {
			testenv.Equal(t, "the host to initialize", result.Target.Name, half.Address)
		}
	}
	done := stopped(3, `{"format":1,"cluster":"prod","stage":"done","etcd":true}`)
	testenv.Equal(t, "results", run(t, "apply --yes", "", controlPlane(done.Address)).Exits(1).Says("admin.conf").Stdout, "")
	other := stopped(4, `{"format":1,"cluster":"test","stage":"init"}`)
	for _, verb := range []string{"apply --yes", "reset --yes"} {
		run(t, verb, "", controlPlane(other.Address)).Exits(1).Has("Host " + other.Address + " failed OtherCluster")
		run(t, verb, "endpoint: api.example.com", controlPlane(half.Address), controlPlane(done.Address)).Exits(1).Says("different clusters")
	}
	run(t, "apply --yes", "", controlPlane(other.Address)).Says("its cluster is called test; if you mean that one, give it that name in the file")
	testenv.Equal(t, "changes", other.Changes.Load()+half.Changes.Load()+fresh.Changes.Load(), 0)
}

func TestNoSecondClusterStartsBehindALiveBalancer(t *testing.T) {
	h := sshd.Simulate(t, 1, nil)
	balancer := sshd.Simulate(t, 2, sshd.Facts{"haproxy": sshd.File("# BEGIN kubectl-machines, cluster prod\n    server cp2 192.0.2.9:6443\n# END kubectl-machines\n")})
	run(t, "apply --yes", "", controlPlane(h.Address), worker(balancer.Address)+", roles: [load-balancer]").Exits(1).Has("Host " + balancer.Address + " failed EndpointTaken")
	testenv.Equal(t, "changes", h.Changes.Load()+balancer.Changes.Load(), 0)
}

func TestAResetSparesANamesakesWorker(t *testing.T) {
	for n, outcome := range map[int]string{1: "planned", 9: "failed OtherCluster"} {
		conf := fmt.Sprintf(`{apiVersion: v1, kind: Config, clusters: [{name: a, cluster: {server: "https://192.0.2.%d:6443", certificate-authority-data: %s}}]}`, n, newCA(t))
		left := sshd.Simulate(t, 2, sshd.Facts{"file": "/etc/kubernetes/kubelet.conf", "kubeletConf": sshd.File(conf), "mark": sshd.File(`{"format":1,"cluster":"prod","stage":"done"}`)})
		run(t, "reset --dry-run=client", "", controlPlane(sshd.Simulate(t, 1, nil).Address), worker(left.Address)).Has("Host " + left.Address + " " + outcome)
	}
}

func TestAResetAsksForTheName(t *testing.T) {
	t.Cleanup(suite.Stop)
	for answer, changes := range map[string]int32{"y\n": 0, "prod\n": 1} {
		h := sshd.Simulate(t, 1, sshd.Facts{"file": "/etc/kubernetes/admin.conf", "mark": sshd.File(`{"format":1,"cluster":"prod","stage":"reset"}`)})
		keyboard, terminal := testenv.Terminal(t)
		e := suite.Offline(t)
		command := e.Command("cluster", "reset", h.Address, "--ssh-accept-new")
		command.Stdin = terminal
		_, _ = keyboard.WriteString(answer)
		e.Start(command)().Says(`type "prod"`, "all of etcd's data")
		testenv.Equal(t, "attempts after "+answer, h.Changes.Load(), changes)
	}
}

func TestStatusRunsEveryCheck(t *testing.T) {
	h, dead := sshd.Simulate(t, 1, nil), suite.Offline(t).FreeAddress()
	testenv.Contains(t, run(t, "status", "", controlPlane(dead), worker(h.Address)).Exits(1).Stdout, `"kind": "ClusterStatus"`, `"state": "Unknown"`, `"reason": "NotJoined"`)
}

func TestTheNextCommandNamesTheFile(t *testing.T) {
	hosts := controlPlane(sshd.Simulate(t, 1, nil).Address)
	file := testenv.WriteFile(t, "cluster.yaml", "{name: prod, kubernetesVersion: v1.34.3, hosts: [{"+hosts+"}]}")
	for _, verb := range []string{"status", "kubeconfig"} {
		output := suite.Offline(t).Run("cluster", verb, "-f", file, "--ssh-accept-new").Exits(1)
		testenv.Contains(t, output.Stdout+output.Stderr, "next: run `kubectl machines cluster apply -f "+file+"`")
	}
}

func TestTheNextCommandDoesNotReadTheKeyboard(t *testing.T) {
	e := suite.Offline(t)
	e.Stdin = "{name: prod, kubernetesVersion: v1.34.3, hosts: [{" + controlPlane(sshd.Simulate(t, 1, nil).Address) + "}]}"
	e.Run("cluster", "kubeconfig", "-f", "-", "--ssh-accept-new").Exits(1).Says("run `kubectl machines cluster apply`")
}

func TestArchivesAreListedWithNoBackupsSection(t *testing.T) {
	archive := testenv.WriteFile(t, "prod-20260102T030405Z.tar.gz.age", "")
	file := testenv.WriteFile(t, "cluster.yaml", "{name: prod, kubernetesVersion: v1.34.3, hosts: [{address: a, roles: [control-plane]}]}")
	e := suite.Offline(t)
	e.Run("backup", "list", "-f", file).Exits(1).Says("give --to")
	testenv.Contains(t, e.Run("backup", "list", "-f", file, "--to", filepath.Dir(archive)).Exits(0).Stdout, archive)
}
