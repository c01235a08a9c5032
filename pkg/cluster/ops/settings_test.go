package ops

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/settings"
)

// withFlag has the file give the API server a flag that no control plane has yet.
func (s *scene) withFlag() *scene {
	s.spec.Settings.ControlPlane.Args[kubeadm.APIServer] = clusterfile.Args{"event-ttl": "2h"}
	for _, h := range s.hosts.Where(func(h *cluster.Host) bool { return h.Facts.RunsAPIServer() }) {
		h.Facts.ControlPlane.Manifests = settings.Manifests{"kube-apiserver": "spec: {containers: [{command: [kube-apiserver]}]}"}
	}
	return s
}

// applySettings is apply with the hosts' settings compared. The named API servers are not ready.
func (s *scene) applySettings(down ...string) (*plan.Plan, error) {
	seen := applyState{State: s.state(), dns: dnsState{found: true}, settings: settingsState{hosts: map[string]hostSettings{}}}
	d := newDraft(&cluster.Session{}, s.spec, seen.State)
	d.wanted = withFileSettings(d.wanted, s.spec, seen.State)
	for _, h := range seen.Hosts {
		wanted, err := d.settingsOf(h)
		must(s.t, err)
		changes, err := wanted.Changes(h.Facts)
		seen.settings.hosts[h.NodeName] = hostSettings{changes: changes, err: err, isDown: slices.Contains(down, h.NodeName)}
	}
	return planApply(&cluster.Session{}, s.spec, seen)
}

func TestSettingsAreStoredOnceOneHostHasPassedAndJoinsWaitForThem(t *testing.T) {
	s := newScene(t, "cp1", "cp2", "cp3", "w1").joined("cp1", "cp2", "cp3").withFlag()
	equal(t, "the plan", outline(s.applySettings()), "update ConfigMap, update cp1, update ConfigMap, update cp2, update cp3, update ConfigMap, join w1")
	equal(t, "the plan with a broken host", outline(s.applySettings("cp3")), "update ConfigMap, update cp3, update ConfigMap, update cp1, update cp2, update ConfigMap, join w1")
	contains(t, fmt.Sprint(s.status().Problems), "it differs from the file in apiServer.args.event-ttl")
}

func TestDNSIsWaitedForAndSpreadOnlyAfterItsImageHasMoved(t *testing.T) {
	s := newScene(t, "cp1", "cp2", "cp3").joined("cp1", "cp2", "cp3").withFlag()
	s.spec.File.Network.CNI = "flannel"
	equal(t, "a new flag touches DNS", strings.Contains(outline(s.applySettings()), "Deployment"), false)
	s.spec.Settings.ControlPlane.ImageRepository = "mirror.example.com"
	contains(t, outline(s.applySettings()), "wait Deployment, update Deployment")
	contains(t, outline(s.off("cp3").applySettings()), "wait Deployment skipped, update Deployment skipped")
}

func TestNoAPIServerRestartsWhileAnotherControlPlaneIsDown(t *testing.T) {
	s := newScene(t, "cp1", "cp2", "cp3").joined("cp1", "cp2", "cp3").withFlag().off("cp3")
	equal(t, "the plan", outline(s.applySettings()),
		"join cp3 Unreachable, update ConfigMap, update cp1 EtcdUnhealthy, update ConfigMap skipped, update cp2 EtcdUnhealthy")
}

// movingToNodeLocal has the file ask for that, after the hosts have joined at another endpoint.
func (s *scene) movingToNodeLocal() *scene {
	s.spec.Cluster.Endpoint = clusterfile.NodeLocalEndpoint
	s.spec.ChangesEndpoint = true
	return s
}

func TestAMoveIsTriedFromEveryHostBeforeAnyUsesIt(t *testing.T) {
	s := newScene(t, "cp1", "cp2", "w1").joined("cp1", "w1").movingToNodeLocal()
	equal(t, "the plan", outline(s.apply()), "prepare cp1, prepare cp2, prepare w1, update ConfigMap, update ConfigMap, update cp1, verify cp1, verify w1, "+
		"update cp1, update w1, update ConfigMap, wait DaemonSet, join cp2, update ConfigMap, update cp1, update cp2, update w1")
	s.spec.ChangesEndpoint = false
	equal(t, "the plan without the flag", outline(s.apply()), "error FixedSetting")
}

func TestAMoveToNodeLocalCutsNoNodeOff(t *testing.T) {
	_, err := newScene(t, "cp1", "w1").joined("cp1", "w1").movingToNodeLocal().off("w1").apply()
	contains(t, fmt.Sprint(err), "the endpoint cannot change without w1")
}

func TestAHostThatHasMissedAMoveIsMovedLater(t *testing.T) {
	s := newScene(t, "cp1", "w1", "w2").joined("cp1", "w1", "w2")
	s.answers.Record.FormerEndpoints = []string{"10.0.0.1:6443"}
	s.host("w1").Facts.Endpoint = "10.0.0.1:6443"
	s.host("w2").Facts.Endpoint = "by-hand:6443"
	equal(t, "the plan", outline(s.apply()), "update w1")
	contains(t, fmt.Sprint(s.status().Problems), "it still uses the endpoint 10.0.0.1:6443")
}

func TestAStaleListIsCorrectedAndKubectlGetsAControlPlane(t *testing.T) {
	s := newScene(t, "cp1", "w1").movingToNodeLocal().joined("cp1", "w1")
	s.answers.LocalList = endpoint.Backends{{Name: "cp1", IP: "10.0.0.1"}}
	const list = "# BEGIN kubectl-machines, cluster prod\n server cp1 10.0.0.1:6443\n"
	s.host("cp1").Facts.LocalHAProxy = host.HAProxy{Config: list, Statistics: []string{"running"}}
	s.host("w1").Facts.LocalHAProxy = host.HAProxy{Config: list + " server gone 10.0.0.9:6443\n", Statistics: []string{"running"}}
	equal(t, "the plan", outline(s.apply()), "update w1")

	s.host("cp1").Facts.DialledAddress = "cp1.example.com"
	s.host("cp1").Facts.ControlPlane.ServingCert = &x509.Certificate{DNSNames: []string{"cp1.example.com"}}
	config, err := Kubeconfig(s.spec, s.state())
	must(t, err)
	equal(t, "the server", config.Clusters["prod"].Server, "https://cp1.example.com:6443")
}

func TestSeveralControlPlanesWithNoEndpointAreNodeLocal(t *testing.T) {
	s := newScene(t, "cp1", "cp2")
	s.spec.Cluster.Endpoint = ""
	equal(t, "the endpoint", newCluster(s.spec, s.state()).Endpoint, clusterfile.NodeLocalEndpoint)
}

func TestOnlyPoolNodesThatAreBehindAreListed(t *testing.T) {
	s := newScene(t, "cp1").joined("cp1")
	s.answers.Cluster.Nodes.Kubelet.Values = map[string]any{"maxPods": 50}
	for _, n := range [][3]string{{"current", runningVersion, s.answers.Cluster.SettingsDigest()}, {"old", "v1.32.0", ""}} {
		pooled := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: n[1]}}}
		pooled.Name = n[0]
		pooled.Labels = map[string]string{addons.PoolLabel: "small", kubeadm.SettingsLabel: n[2]}
		s.answers.Nodes = append(s.answers.Nodes, pooled)
	}
	equal(t, "the Nodes", s.status().Outdated, []OutdatedNode{{"old", "small", "v1.32.0", []string{"version", "settings"}}})
}

func (s *scene) reboot() string {
	seen := rebootState{State: s.state()}
	seen.targets = seen.Hosts.Where(func(h *cluster.Host) bool { return len(seen.Record.Rebooting) == 0 || isPending(seen.State, h) })
	return outline(planReboot(&cluster.Session{}, s.spec, seen, RebootOptions{MaxUnavailable: 1}), nil)
}

func TestARebootTakesTheLeaderLastAndARerunOnlyWhatIsLeft(t *testing.T) {
	s := newScene(t, "cp1", "cp2", "cp3", "w1", "w2").joined("cp1", "cp2", "cp3", "w1", "w2")
	s.answers.EtcdMembers[0].Leader = true
	equal(t, "the plan", s.reboot(), "update ConfigMap, reboot cp2, reboot cp3, reboot cp1, reboot w1, reboot w2")
	s.answers.Record.Rebooting = map[string]string{"w1": "old", "w2": "old"}
	equal(t, "the rerun", s.reboot(), "reboot w1, reboot w2")
	equal(t, "the rerun while a host is not back", s.off("w1").reboot(), "reboot w1 Unreachable, reboot w2 skipped")
}

func TestAnImportedFileHasEachHostAsItIs(t *testing.T) {
	s := newScene(t, "cp1", "w1", "pooled").joined("cp1", "w1", "pooled")
	s.answers.Record.Name = ""
	s.answers.Nodes[1].Labels = map[string]string{"fast": "yes", "node-role.kubernetes.io/db": "", corev1.LabelHostname: "w1"}
	s.answers.Nodes[1].Spec.Taints = []corev1.Taint{{Key: "db", Value: "1", Effect: "NoSchedule"}, {Key: corev1.TaintNodeNotReady, Effect: "NoSchedule"}}
	s.answers.Nodes[2].Labels = map[string]string{addons.PoolLabel: "small"}
	file, notes, err := fileOf(s.state(), settings.Live{})
	must(t, err)
	text, err := file.Text(append(notes, "a\nname: forged"))
	must(t, err)
	equal(t, "the file", text, `# yaml-language-server: $schema=cluster.schema.json
# the pod network, add-ons and charts are not in the file, and stay as they are
# left out, since a Machine or the autoscaler owns them: pooled
# a\nname: forged
name: prod
kubernetesVersion: v1.33.4
endpoint: api.example.com:6443
network:
  podCIDR: 10.244.0.0/16
  serviceCIDR: 10.96.0.0/12
  cni: none
hosts:
- name: cp1
  address: cp1
  nodeIP: 10.0.0.1
  roles:
  - control-plane
- name: w1
  address: w1
  nodeIP: 10.0.0.2
  roles:
  - worker
  labels:
    fast: "yes"
    node-role.kubernetes.io/db: ""
  taints:
  - db=1:NoSchedule
`)
}
