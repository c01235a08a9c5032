package ops

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

const (
	restoreID = "20260301T020000Z"
	snapshot  = "abc"
)

// archiveOf returns a source that is never opened.
func archiveOf(nodes ...string) restore.Source {
	source := restore.Source{Name: "prod.age", Open: func(context.Context) (io.ReadCloser, error) { return nil, io.ErrClosedPipe }}
	source.Index = backup.Index{Cluster: "prod", KubernetesVersion: runningVersion, CAHash: ourCA, Endpoint: "api.example.com:6443", Nodes: nodes}
	source.DatabaseHash = snapshot
	source.Files = map[string]backup.File{}
	for name := range strings.FieldsSeq("ca.crt ca.key sa.pub sa.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key") {
		source.Files["/etc/kubernetes/pki/"+name] = backup.File{Data: []byte("key")}
	}
	return source
}

func (s *scene) restore(source restore.Source, isolated bool) (*plan.Plan, error) {
	r := newRestoreRun(&cluster.Session{}, s.spec, addons.Request{}, isolated)
	state, err := cluster.Identify(r.spec, s.hosts, s.answers)
	must(s.t, err)
	seen := r.resumed(restoreState{State: state, source: source, first: state.Hosts.ControlPlanes()[0], now: time.Now()})
	if err := checkRestorable(r.spec, seen); err != nil {
		return nil, err
	}
	return planRestore(r, r.spec, seen)
}

// setAside leaves the control planes as a restore's stop does, and marks the first of them.
func (s *scene) setAside(stage host.RestoreStage, names ...string) *scene {
	for _, name := range names {
		facts := &s.host(name).Facts
		facts.Marker = host.ProgressMarker{Cluster: "prod", Stage: host.Restoring, Restored: restoreID}
		facts.Files = nil
		facts.CAHash = ""
		facts.ControlPlane = host.ControlPlane{}
	}
	s.host(names[0]).Facts.Restore = host.RestoreMark{ID: restoreID, Source: "prod.age", Snapshot: snapshot, Endpoint: "api.example.com:6443", Stage: stage}
	return s.unanswered()
}

func TestOnePathRestoresInEachCase(t *testing.T) {
	const rest = "update Cluster, update cp1"
	all := []string{"cp1", "cp2", "w1"}
	for name, test := range map[string]struct {
		scene *scene
		want  string
	}{
		"a rollback":           {newScene(t, all...).joined(all...), "prepare cp1, stop cp1, stop cp2, restore cp1, restart w1, " + rest},
		"lost control planes":  {newScene(t, all...).joined("w1").unanswered(), "prepare cp1, prepare cp1, prepare cp2, restore cp1, restart w1, " + rest},
		"all hosts new":        {newScene(t, all...), "prepare cp1, prepare cp1, prepare cp2, restore cp1, " + rest},
		"a worker is away":     {newScene(t, "cp1", "w1").joined("cp1", "w1").off("w1"), "restore w1 Unreachable, prepare cp1, stop cp1, restore cp1, remove Nodes, " + rest},
		"killed while stopped": {newScene(t, all...).joined(all...).setAside(host.Staged, "cp1"), "prepare cp1, stop cp1, stop cp2, restore cp1, restart w1, " + rest},
		"killed once in place": {newScene(t, all...).joined(all...).setAside(host.Installed, "cp1", "cp2"), "stop cp2, restore cp1, restart w1, " + rest},
		"a control plane is away": {newScene(t, all...).joined(all...).off("cp2"),
			"restore cp2 Unreachable, prepare cp1 skipped, stop cp1 skipped, restore cp1 skipped, restart w1 skipped, remove Nodes skipped, update Cluster skipped, update cp1 skipped"},
	} {
		equal(t, name, outline(test.scene.restore(archiveOf(test.scene.hosts.Names()...), false)), test.want)
	}
}

func TestThePlanNamesTheOldNodes(t *testing.T) {
	source := archiveOf("cp1", "old", "w1")
	source.Endpoint = "10.9.0.1:6443"
	p, err := newScene(t, "cp1", "w1").joined("w1").unanswered().restore(source, false)
	must(t, err)
	var removed []string
	for _, step := range runnableSteps(p) {
		if step.Action == plan.Remove {
			removed = append(removed, step.Target.String())
		}
	}
	equal(t, "the removals", removed, []string{"Node cp1", "Node old"})
}

func TestARestoreRefusesWhatDoesNotFit(t *testing.T) {
	for want, spoil := range map[string]func(*restore.Source){
		reason.OtherArchive + " by name": func(s *restore.Source) { s.Cluster = "test" },
		reason.OtherArchive + " by CA":   func(s *restore.Source) { s.CAHash = "sha256:other" },
		reason.VersionDrift + " later":   func(s *restore.Source) { s.KubernetesVersion = laterVersion },
		reason.VersionDrift + " too old": func(s *restore.Source) { s.KubernetesVersion = "v1.31.0" },
		reason.MissingKey:                func(s *restore.Source) { delete(s.Files, "/etc/kubernetes/pki/sa.key") },
		reason.FixedSetting: func(s *restore.Source) {
			s.Files[host.APIServerManifest] = backup.File{Data: []byte(`{spec: {containers: [{command: [--service-cluster-ip-range=10.1.0.0/16]}]}}`)}
		},
	} {
		source := archiveOf("cp1")
		spoil(&source)
		equal(t, want, outline(newScene(t, "cp1").joined("cp1").restore(source, false)), "error "+strings.Fields(want)[0])
	}
}

func TestADrillTouchesNothingOfTheRealCluster(t *testing.T) {
	equal(t, "on a real worker", outline(newScene(t, "cp1", "w1").joined("w1").unanswered().restore(archiveOf(), true)), "error NotIsolated")
	contains(t, outline(newScene(t, "cp1").restore(archiveOf(), true)), "restore cp1 NotIsolated")
	source := archiveOf()
	source.Cluster = "real"
	source.Endpoint = "real.example.com:6443"
	equal(t, "on its own host", outline(newScene(t, "cp1").restore(source, true)), "prepare cp1, prepare cp1, restore cp1, update Cluster, update cp1")
}

func TestOtherVerbsWaitForAnUnfinishedRestore(t *testing.T) {
	s := newScene(t, "cp1", "cp2", "w1").joined("cp1", "cp2", "w1").setAside(host.Staged, "cp1", "cp2")
	const refused = "error RestoreUnfinished"
	equal(t, "apply", outline(s.apply()), refused)
	equal(t, "upgrade", outline(s.upgrade(1)), refused)
	equal(t, "renew-certs", outline(RenewCerts(&cluster.Session{}, s.spec, s.state())), refused)
	contains(t, s.status().Problems[0].Next, "cluster restore prod.age")

	// Without the marked host, the others still must not become a new cluster.
	s = newScene(t, "cp1").setAside(host.Staged, "cp1")
	s.host("cp1").Facts.Restore = host.RestoreMark{}
	equal(t, "apply without the mark", outline(s.apply()), refused)
}

func TestDataThatIsInPlaceIsNeverRestoredAgain(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		names := []string{"cp1", "cp2", "cp3"}
		stage := rapid.SampledFrom([]host.RestoreStage{host.Staged, host.Installed, host.Started}).Draw(rt, "stage")
		stopped := rapid.Permutation(names).Draw(rt, "order")[:rapid.IntRange(1, 3).Draw(rt, "stopped")]
		steps := outline(newScene(t, names...).joined(names...).setAside(stage, stopped...).restore(archiveOf(names...), false))
		if strings.Contains(steps, "stop "+stopped[0]) != (stage == host.Staged) || strings.Contains(steps, "restore "+stopped[0]) == (stage == host.Started) {
			rt.Fatalf("from %s at %s: %s", stopped[0], stage, steps)
		}
	})
}

func TestALostControlPlaneThatComesBackJoinsAnew(t *testing.T) {
	s := newScene(t, "cp1", "cp2").joined("cp2", "cp1")
	s.answers.Cluster.Restored = restoreID
	s.answers.EtcdMembers = s.answers.EtcdMembers[:1]
	s.host("cp2").Facts.Marker.Restored = restoreID
	s.host("cp1").Facts.Ports = []int{etcd.ClientPort}
	equal(t, "its state", s.state().Hosts[0].State, cluster.HalfJoined)
}

func TestTheSurvivorIsTheVoterWithTheLatestData(t *testing.T) {
	names := []string{"cp1", "cp2", "cp3", "cp4", "cp5"}
	choose := func(lost []string, said map[string]restore.Survivor) string {
		s := newScene(t, names...).joined(names...)
		for _, name := range names {
			s.host(name).Facts.Files = append(s.host(name).Facts.Files, "/var/lib/etcd/member")
			if _, answers := said[name]; !answers {
				s.off(name)
			}
		}
		state := s.withoutAPI().state()
		var survivors []survivor
		for _, h := range state.Hosts.Where(func(h *cluster.Host) bool { return h.Reached }) {
			own := said[h.String()]
			own.Members = append(state.EtcdMembers, own.Members...)
			survivors = append(survivors, survivor{h, own})
		}
		best, err := chooseSurvivor(state, survivors, lost)
		if err != nil {
			return plan.ReasonOf(err) + ": " + plan.NextOf(err)
		}
		return best.host.String()
	}
	lost := names[2:]
	equal(t, "by revision", choose(lost, map[string]restore.Survivor{"cp1": {Revision: 5}, "cp2": {Revision: 7}}), "cp2")
	equal(t, "beside a learner", choose(lost, map[string]restore.Survivor{"cp1": {Revision: 5}, "cp2": {Revision: 7, Learner: true}}), "cp1")
	contains(t, choose(names[1:], map[string]restore.Survivor{"cp1": {Learner: true}}), reason.NoSurvivor)
	contains(t, choose(lost[:1], map[string]restore.Survivor{"cp1": {}, "cp2": {}}), "--lost cp4,cp5")
	contains(t, choose(lost, map[string]restore.Survivor{"cp1": {Members: etcd.Members{{Name: "unlisted", Address: "10.9.9.9"}}}, "cp2": {}}), "--lost unlisted")
	contains(t, choose(lost[1:], map[string]restore.Survivor{"cp1": {}, "cp2": {}, "cp3": {}}), reason.HasQuorum)
}
