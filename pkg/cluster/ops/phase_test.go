package ops

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd/api"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// sceneIn returns a cluster of one control plane and one worker, or of three control planes where the phase takes that.
func sceneIn(t *testing.T, phase cluster.Phase) *scene {
	s := newScene(t, "cp1", "w1")
	switch phase {
	case cluster.Absent:
	case cluster.Initializing:
		s.joined("cp1").unanswered().host("cp1").Facts.Marker.Stage = host.Initializing
	case cluster.Running:
		s.joined("cp1", "w1")
	case cluster.APIDown:
		s.joined("cp1", "w1").withoutAPI()
	case cluster.NoQuorum:
		s = newScene(t, "cp1", "cp2", "cp3").joined("cp1", "cp2", "cp3").off("cp2", "cp3").withoutAPI()
	case cluster.ControlPlaneLost:
		s.joined("w1").unanswered()
	case cluster.PhaseUnknown:
		s.joined("cp1", "w1").off("cp1").unanswered()
	}
	equal(t, "the phase", s.state().Phase, phase)
	return s
}

func TestEachVerbInEachPhase(t *testing.T) {
	for phase, want := range map[cluster.Phase]map[string]string{
		cluster.Absent: {
			"apply":       "initialize cp1, update ConfigMap, join w1",
			"upgrade":     "error NoCluster",
			"renew-certs": "error NoCluster",
			"reset":       "",
			"kubeconfig":  "error NoCluster",
			"status":      "cp1 Fresh, w1 Fresh, cp1 NotJoined, w1 NotJoined",
		},
		cluster.Initializing: {
			"apply":       "initialize cp1, update ConfigMap, join w1",
			"upgrade":     "error NoCluster",
			"renew-certs": "error NoCluster",
			"reset":       "reset cp1",
			"kubeconfig":  "error NoCluster",
			"status":      "cp1 HalfInitialized, w1 Fresh, cp1 NotJoined, w1 NotJoined",
		},
		cluster.Running: {
			"apply":       "",
			"upgrade":     "prepare cp1, prepare w1, create Snapshot, upgrade cp1, upgrade w1",
			"renew-certs": "renew cp1, update ConfigMap",
			"reset":       "reset w1, reset cp1",
			"kubeconfig":  "https://api.example.com:6443",
			"status":      "cp1 Joined, w1 Joined",
		},
		cluster.APIDown: {
			"apply":       "error APIDown",
			"upgrade":     "error APIDown",
			"renew-certs": "renew cp1, update ConfigMap",
			"reset":       "reset w1, reset cp1",
			"kubeconfig":  "https://api.example.com:6443",
			"status":      "cp1 Joined, w1 Joined, prod APIDown",
		},
		cluster.NoQuorum: {
			"apply":       "error APIDown",
			"upgrade":     "error APIDown",
			"renew-certs": "renew cp2 Unreachable, renew cp3 Unreachable, renew cp1, update ConfigMap",
			"reset":       "reset cp2 Unreachable, reset cp3 Unreachable, reset cp1",
			"kubeconfig":  "https://api.example.com:6443",
			"status": "cp1 Joined, cp2 Unknown, cp3 Unknown, prod APIDown, prod NoQuorum, " +
				"prod EtcdUnhealthy, prod EtcdUnhealthy, cp2 Unreachable, cp3 Unreachable",
		},
		cluster.ControlPlaneLost: {
			"apply":       "join w1 ControlPlaneLost, join cp1 DependencyFailed",
			"upgrade":     "error ControlPlaneLost",
			"renew-certs": "error ControlPlaneLost",
			"reset":       "reset w1",
			"kubeconfig":  "error ControlPlaneLost",
			"status":      "cp1 Fresh, w1 Joined, prod ControlPlaneLost, cp1 NotJoined",
		},
		cluster.PhaseUnknown: {
			"apply":       "join cp1 Unreachable",
			"upgrade":     "error Unreachable",
			"renew-certs": "error Unreachable",
			"reset":       "reset cp1 Unreachable, reset w1 skipped",
			"kubeconfig":  "error Unreachable",
			"status":      "cp1 Unknown, w1 Joined, cp1 Unreachable",
		},
	} {
		t.Run(string(phase), func(t *testing.T) {
			s := sceneIn(t, phase)
			equal(t, "the plans", map[string]string{
				"apply":       outline(s.apply()),
				"upgrade":     outline(s.upgrade(1)),
				"renew-certs": outline(RenewCerts(&cluster.Session{}, s.spec, s.state())),
				"reset":       outline(Reset(&cluster.Session{}, s.spec, s.state()), nil),
				"kubeconfig":  serverOf(Kubeconfig(s.spec, s.state())),
				"status":      summaryOf(s.status()),
			}, want)
		})
	}
}

func serverOf(config *api.Config, err error) string {
	if err != nil {
		return outline(nil, err)
	}
	return config.Clusters["prod"].Server
}

// summaryOf has each host's state, and then each problem's reason.
func summaryOf(status Status) string {
	var parts []string
	for _, h := range status.Hosts {
		parts = append(parts, h.Name+" "+string(h.State))
	}
	for _, problem := range status.Problems {
		parts = append(parts, problem.Target.Name+" "+problem.Reason)
	}
	return strings.Join(parts, ", ")
}

func TestWorkersWithoutTheirControlPlaneAreSentToTheRestore(t *testing.T) {
	contains(t, plan.NextOf(sceneIn(t, cluster.ControlPlaneLost).state().Err), etcd.RestoreAdvice)
	p, err := sceneIn(t, cluster.PhaseUnknown).apply()
	must(t, err)
	contains(t, strings.Join(p.Warnings, "\n"), "Do not reset w1")
}

func TestAWorkerWithNoMarkerIsKnownByItsEndpoint(t *testing.T) {
	for endpoint, want := range map[string]string{
		"api.example.com:6443":   "join w1 ControlPlaneLost, join cp1 DependencyFailed",
		"other.example.com:6443": "join w1 OtherCluster, initialize cp1 skipped, update ConfigMap skipped",
	} {
		s := sceneIn(t, cluster.ControlPlaneLost)
		s.host("w1").Facts.Marker = host.ProgressMarker{}
		s.host("w1").Facts.Endpoint = endpoint
		equal(t, "an apply beside a worker of "+endpoint, outline(s.apply()), want)
	}
}

func TestTheVersionIsKnownWithoutTheAPI(t *testing.T) {
	status := sceneIn(t, cluster.APIDown).status()
	equal(t, "the versions", []string{status.Version, status.Hosts[0].Version, status.Hosts[1].Version}, slices.Repeat([]string{runningVersion}, 3))
}

// Whatever has become of its hosts, a cluster that any of them may hold is not made anew.
func TestAnInitIsPlannedOnlyOnFreeHosts(t *testing.T) {
	names := []string{"cp1", "cp2", "w1", "w2"}
	rapid.Check(t, func(rt *rapid.T) {
		s := newScene(t, names...)
		mayExist := false
		for _, name := range names {
			switch rapid.SampledFrom([]string{"fresh", "joined", "off"}).Draw(rt, name) {
			case "joined":
				s.joined(name)
				mayExist = true
			case "off":
				s.off(name)
				mayExist = mayExist || s.host(name).Spec.IsControlPlane()
			}
		}
		if rapid.Bool().Draw(rt, "API down") {
			s.withoutAPI()
		}
		steps := outline(s.apply())
		if strings.Contains(steps, "initialize") == mayExist {
			rt.Fatalf("in the phase %s: %s", s.state().Phase, steps)
		}
	})
}
