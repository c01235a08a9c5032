package ops

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
)

func TestAnApplyOfARunningCluster(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"new hosts": {
			func(*scene) {},
			"update ConfigMap, join cp3, join w1",
		},
		"a worker that is off stops only itself": {
			func(s *scene) { s.off("w1") },
			"join w1 Unreachable, update ConfigMap, join cp3",
		},
		"no control plane joins while a member is down": {
			func(s *scene) { s.joined("w1").off("cp2") },
			"join cp2 Unreachable, join cp3 EtcdUnhealthy",
		},
		"another cluster's host": {
			func(s *scene) { s.joined("cp3", "w1").host("w1").Facts.CAHash = "sha256:other" },
			"join w1 OtherCluster",
		},
		"a join that was killed": {
			func(s *scene) {
				s.joined("cp3").host("w1").Facts.Marker = host.ProgressMarker{Cluster: "prod", Stage: host.Resetting}
			},
			"reset w1, update ConfigMap, join w1",
		},
		"a host that an earlier release broke": {
			func(s *scene) { s.joined("cp3", "w1").host("w1").Facts.Repairs = []string{"repair containerd"} },
			"prepare w1",
		},
		"another version in the file": {
			func(s *scene) { s.joined("cp3").spec.Cluster.Version = laterVersion },
			"join w1 VersionDrift",
		},
		"another CIDR in the file": {
			func(s *scene) { s.spec.Cluster.PodCIDR = "10.32.0.0/16" },
			"error FixedSetting",
		},
	} {
		s := newScene(t, "cp1", "cp2", "cp3", "w1").joined("cp1", "cp2")
		c.change(s)
		equal(t, name, outline(s.apply()), c.want)
	}
}

func TestAStoppedKubeletIsNamedAtOnce(t *testing.T) {
	s := newScene(t, "cp1", "w1", "w2").joined("cp1", "w1")
	s.host("cp1").Facts.Files = append(s.host("cp1").Facts.Files, "/etc/cni/net.d/10-own.conflist")
	s.host("w1").Facts.Stopped = []string{"kubelet"}
	equal(t, "the plan", outline(s.apply()), "update ConfigMap, join w2, wait w1 NotReady, wait w2")
	contains(t, fmt.Sprint(s.status().Problems), "run `sudo systemctl start kubelet` on w1")

	s.host("w1").Facts.Repairs = []string{"repair containerd"}
	equal(t, "the plan with work on that host", outline(s.apply()), "prepare w1, update ConfigMap, join w2, wait w2")
}

func TestNoUpgradeIsAdvisedThatWouldBeRefused(t *testing.T) {
	for wanted, advice := range map[string]string{
		laterVersion: "run `kubectl machines cluster upgrade`, or",
		"v1.33.1":    "set kubernetesVersion to " + runningVersion,
		"v1.35.0":    "go one minor at a time",
	} {
		s := newScene(t, "cp1").joined("cp1")
		s.spec.Cluster.Version = wanted
		p, err := s.apply()
		must(t, err)
		contains(t, fmt.Sprint(p.Warnings), advice)
		contains(t, fmt.Sprint(s.status().Problems), advice)
	}
}

func TestALoadBalancerLeadsToEachControlPlaneInTurn(t *testing.T) {
	equal(t, "the plan", outline(newScene(t, "lb", "cp1", "cp2").apply()), "update lb, initialize cp1, update ConfigMap, join cp2, update lb")
}

func TestALoadBalancerThatNothingWouldUseGetsAWarning(t *testing.T) {
	for endpoint, warned := range map[string]bool{"10.0.0.1:6443": true, "api.example.com:6443": false} {
		s := newScene(t, "cp1", "lb")
		s.spec.Cluster.Endpoint = endpoint
		p, err := s.joined("cp1").apply()
		must(t, err)
		equal(t, "a warning with "+endpoint, strings.Contains(fmt.Sprint(p.Warnings), "nothing will use this load balancer"), warned)
	}
}

func TestDNSIsSpreadOnlyWhereThatWorks(t *testing.T) {
	for name, c := range map[string]struct {
		change func(second *corev1.Pod, other *corev1.Node)
		moved  bool
	}{
		"both on one Node":       {func(*corev1.Pod, *corev1.Node) {}, true},
		"on two Nodes":           {func(pod *corev1.Pod, _ *corev1.Node) { pod.Spec.NodeName = "cp2" }, false},
		"one is not ready":       {func(pod *corev1.Pod, _ *corev1.Node) { pod.Status.Conditions = nil }, false},
		"the other is cordoned":  {func(_ *corev1.Pod, n *corev1.Node) { n.Spec.Unschedulable = true }, false},
		"the other is not ready": {func(_ *corev1.Pod, n *corev1.Node) { n.Status.Conditions = nil }, false},
		"the other is tainted":   {func(_ *corev1.Pod, n *corev1.Node) { n.Spec.Taints[0].Key = "dedicated" }, false},
	} {
		first := &corev1.Pod{
			Spec: corev1.PodSpec{
				NodeName:    "cp1",
				Affinity:    &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}},
				Tolerations: []corev1.Toleration{{Key: node.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		second := first.DeepCopy()
		nodes := newScene(t, "cp1", "cp2").joined("cp1", "cp2").answers.Nodes
		c.change(second, nodes[1])
		equal(t, name, crowdedDNSPod([]*corev1.Pod{first, second}, nodes) != nil, c.moved)
	}
}
