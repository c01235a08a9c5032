package ops

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

const (
	ourCA          = "sha256:ours"
	runningVersion = "v1.33.4"
	laterVersion   = "v1.34.3"
)

// scene is a cluster file, and what its hosts and its API would answer. The planners need nothing else.
type scene struct {
	t       *testing.T
	spec    cluster.Spec
	hosts   cluster.Hosts
	answers cluster.Answers
}

// newScene has fresh hosts. Those whose names start with cp are control planes, lb is a load balancer, and the others are workers.
func newScene(t *testing.T, names ...string) *scene {
	t.Helper()
	text := "name: prod\nkubernetesVersion: " + runningVersion + "\nnetwork: {cni: none}\nendpoint: api.example.com\nhosts:\n"
	for _, name := range names {
		role := clusterfile.Worker
		if strings.HasPrefix(name, "cp") {
			role = clusterfile.ControlPlane
		} else if name == "lb" {
			role = clusterfile.LoadBalancer
		}
		text += fmt.Sprintf("- {address: %s, roles: [%s]}\n", name, role)
	}
	file, err := clusterfile.Load("-", strings.NewReader(text))
	must(t, err)
	s := &scene{t: t}
	s.spec, err = cluster.SpecOfFile(file, cluster.Login{})
	must(t, err)
	for i, wanted := range s.spec.Hosts {
		s.hosts = append(s.hosts, &cluster.Host{Spec: wanted, Reached: true, Facts: freshFacts(wanted.Address, i+1)})
	}
	return s
}

func freshFacts(name string, n int) host.Facts {
	addresses := []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(n)})}
	return host.Facts{
		Hostname:   name,
		MachineID:  fmt.Sprintf("%032d", n),
		CPUs:       2,
		MemoryMB:   4000,
		Network:    host.Network{Addresses: addresses, Defaults: addresses},
		Features:   []string{"systemd", "apt-get", "containerd", "curl"},
		Kubeadm:    runningVersion,
		Kubelet:    runningVersion,
		Containerd: "2.2.0",
	}
}

func (s *scene) host(name string) *cluster.Host {
	return s.hosts.Where(func(h *cluster.Host) bool { return h.String() == name })[0]
}

// joined makes the hosts members of a cluster that runs well.
func (s *scene) joined(names ...string) *scene {
	if s.answers.Cluster.Name == "" {
		s.answers.Cluster = s.spec.Cluster
		s.answers.Cluster.CAHashes = []string{ourCA}
		s.answers.Cluster.Config.ControlPlaneEndpoint = s.spec.Cluster.Endpoint
		s.answers.Record = record.Record{Name: "prod", Hosts: map[string]remote.Target{}}
	}
	for _, name := range names {
		h := s.host(name)
		h.Facts.Marker = host.ProgressMarker{Cluster: "prod", Stage: host.Done, Etcd: h.Spec.IsControlPlane()}
		h.Facts.CAHash = ourCA
		h.Facts.Endpoint = s.spec.Cluster.Endpoint
		h.Facts.KubeletName = name
		h.Facts.Files = []string{host.KubeletConf}
		s.answers.Nodes = append(s.answers.Nodes, readyNode(h))
		s.answers.Record.Hosts[name] = h.Spec.Route
		if h.Spec.IsControlPlane() {
			s.addControlPlane(h)
		}
	}
	return s
}

func (s *scene) addControlPlane(h *cluster.Host) {
	address := h.Facts.Addresses[0].String()
	h.Facts.Files = append(h.Facts.Files, host.APIServerManifest)
	h.Facts.ControlPlane = host.ControlPlane{
		AdminConf: []byte(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {certificate-authority-data: Y2E=}}], users: [{name: u, user: {client-certificate-data: Y2E=}}]}`),
		APIServer: corev1.Container{
			Image:   "example.com/kube-apiserver:" + runningVersion,
			Command: []string{"--advertise-address=" + address, "--service-cluster-ip-range=" + s.spec.Cluster.ServiceCIDR},
		},
		ServingCert: &x509.Certificate{},
		CertsExpire: time.Now().AddDate(1, 0, 0),
	}
	s.answers.EtcdMembers = append(s.answers.EtcdMembers, etcd.Member{ID: address, Name: h.String(), Address: address, Healthy: true})
	if s.answers.HealthyControlPlane == nil {
		s.answers.HealthyControlPlane = h
	}
}

func readyNode(h *cluster.Host) *corev1.Node {
	n := &corev1.Node{Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: h.Facts.Addresses[0].String()}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		NodeInfo:   corev1.NodeSystemInfo{MachineID: h.Facts.MachineID, KubeletVersion: runningVersion},
	}}
	n.Name = h.String()
	n.Spec.Taints = node.WantedTaints(h.Spec.Host)
	if h.Spec.IsControlPlane() {
		n.Labels = map[string]string{node.ControlPlaneRole: ""}
	}
	return n
}

// off has the hosts not answer, and their members of etcd be down.
func (s *scene) off(names ...string) *scene {
	for _, name := range names {
		h := s.host(name)
		*h = cluster.Host{Spec: h.Spec, Err: plan.Failf(reason.Unreachable, "no route to host").Thenf("start it")}
	}
	for i, member := range s.answers.EtcdMembers {
		s.answers.EtcdMembers[i].Healthy = member.Healthy && !slices.Contains(names, member.Name)
	}
	return s
}

// withoutAPI leaves only what etcd answers.
func (s *scene) withoutAPI() *scene {
	s.answers = cluster.Answers{
		APIErr:              plan.Failf(reason.APIDown, "connection refused").Thenf("see the kubelet's log"),
		EtcdMembers:         s.answers.EtcdMembers,
		HealthyControlPlane: s.answers.HealthyControlPlane,
	}
	return s
}

// unanswered is for a cluster with no control plane to ask.
func (s *scene) unanswered() *scene {
	s.answers = cluster.Answers{}
	return s
}

func (s *scene) state() cluster.State {
	s.t.Helper()
	state, err := cluster.Identify(s.spec, s.hosts, s.answers)
	must(s.t, err)
	return state
}

// The verbs get a session with no connection and no client, so a planner that used it would crash.

func (s *scene) apply() (*plan.Plan, error) {
	return planApply(&cluster.Session{}, s.spec, applyState{State: s.state()})
}

func (s *scene) upgrade(maxUnavailable int) (*plan.Plan, error) {
	spec := s.spec
	spec.Cluster.Version = laterVersion
	return planUpgrade(&cluster.Session{}, spec, upgradeState{State: s.state()}, UpgradeOptions{MaxUnavailable: maxUnavailable})
}

func (s *scene) status() Status {
	return judge(&cluster.Session{}, s.spec, statusState{State: s.state(), now: time.Now()})
}

// outline has a plan's steps in order: ACTION NAME for one that will run, with the reason after it for one that cannot.
func outline(p *plan.Plan, err error) string {
	if err != nil {
		return "error " + plan.ReasonOf(err)
	}
	var steps []string
	for task := range p.Tasks() {
		name := task.Target.Name
		if task.Target.Kind != "Host" && task.Target.Kind != "Node" {
			name = task.Target.Kind
		}
		step := string(task.Action) + " " + name
		switch {
		case task.Problem != nil:
			steps = append(steps, step+" "+plan.ReasonOf(task.Problem))
		case task.Runnable():
			steps = append(steps, step)
		case task.HasWork():
			steps = append(steps, step+" skipped")
		}
	}
	return strings.Join(steps, ", ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from %q", part, text)
	}
}
