package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

type silent struct{}

func (silent) Planned(*plan.Plan)        {}
func (silent) Begin(string, int)         {}
func (silent) Doing(plan.Target, string) {}
func (silent) Started(plan.Step)         {}
func (silent) Advance(plan.Target)       {}
func (silent) End()                      {}

// turnsTaken runs an upgrade in which each host's turn takes a minute, and returns the hosts that were out of service in each minute.
func turnsTaken(t *testing.T, p *plan.Plan, failing string) (minutes []string) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		byMinute := map[int][]string{}
		start := time.Now()
		for task := range p.Tasks() {
			task.Do = func(context.Context) error {
				if task.Action != plan.Upgrade {
					return nil
				}
				mu.Lock()
				minute := int(time.Since(start).Minutes())
				byMinute[minute] = append(byMinute[minute], task.Target.Name)
				mu.Unlock()
				time.Sleep(time.Minute)
				if task.Target.Name == failing {
					return errors.New("it does not come back")
				}
				return nil
			}
		}
		_, err := plan.Runner{DryRun: plan.DryRunNone, Concurrency: 16, Timeout: time.Hour, Progress: silent{}}.Run(t.Context(), p)
		must(t, err)
		for minute := range len(byMinute) {
			minutes = append(minutes, strings.Join(slices.Sorted(slices.Values(byMinute[minute])), "+"))
		}
	})
	return minutes
}

func TestHostsGoInBatchesAndAFailureStopsAllLaterOnes(t *testing.T) {
	names := []string{"w1", "cp1", "w2", "cp2", "w3", "w4", "w5"}
	for _, c := range []struct {
		maxUnavailable int
		failing, want  string
	}{
		{1, "", "cp1 cp2 w1 w2 w3 w4 w5"},
		{2, "", "cp1 cp2 w1+w2 w3+w4 w5"},
		{9, "", "cp1 cp2 w1+w2+w3+w4+w5"},
		{2, "cp1", "cp1"},
		{2, "cp2", "cp1 cp2"},
		{1, "w2", "cp1 cp2 w1 w2"},
		{2, "w1", "cp1 cp2 w1+w2"},
		{2, "w4", "cp1 cp2 w1+w2 w3+w4"},
	} {
		p, err := newScene(t, names...).joined(names...).upgrade(c.maxUnavailable)
		must(t, err)
		what := fmt.Sprintf("%d at a time, with %q failing", c.maxUnavailable, c.failing)
		equal(t, what, strings.Join(turnsTaken(t, p, c.failing), " "), c.want)
	}
}

func TestAWorkerThatWasLeftCordonedGoesFirst(t *testing.T) {
	s := newScene(t, "cp1", "w1", "w2").joined("cp1", "w1", "w2")
	left := s.answers.Nodes.Named("w2")
	left.Spec.Unschedulable = true
	left.Annotations = map[string]string{"kubectl-machines.dev/cordoned": "true"}
	p, err := s.upgrade(1)
	must(t, err)
	equal(t, "the turns", turnsTaken(t, p, ""), []string{"cp1", "w2", "w1"})
}

func TestWhatStopsAnUpgrade(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"a worker that is off stops only itself": {
			func(s *scene) { s.off("w1") },
			"upgrade w1 Unreachable, prepare cp1, prepare cp2, create Snapshot, upgrade cp1, upgrade cp2",
		},
		"a member that is down":      {func(s *scene) { s.off("cp2") }, "error EtcdUnhealthy"},
		"a cluster two minors back":  {func(s *scene) { s.answers.Cluster.Version = "v1.32.9" }, "error SkipsMinor"},
		"a cluster that is ahead":    {func(s *scene) { s.answers.Cluster.Version = "v1.34.4" }, "error Downgrade"},
		"a kubelet four minors back": {func(s *scene) { s.answers.Nodes[2].Status.NodeInfo.KubeletVersion = "v1.30.0" }, "error SkipsMinor"},
		"a control plane left out":   {func(s *scene) { s.hosts = slices.Delete(s.hosts, 1, 2) }, "error UnlistedControlPlane"},
	} {
		s := newScene(t, "cp1", "cp2", "w1").joined("cp1", "cp2", "w1")
		c.change(s)
		equal(t, name, outline(s.upgrade(1)), c.want)
	}
}

func TestARollingChangeEndsWithDNSIfThatHadWorked(t *testing.T) {
	s := newScene(t, "cp1", "w1").joined("cp1", "w1")
	later := s.spec
	later.Cluster.Version = laterVersion
	for _, c := range []struct {
		name  string
		dns   dnsState
		waits bool
	}{
		{"working DNS", dnsState{found: true}, true},
		{"broken DNS", dnsState{found: true, fault: errors.New("it crashes")}, false},
		{"no CoreDNS", dnsState{}, false},
	} {
		state := s.state()
		toUpgrade := upgradeState{State: state, dns: c.dns}
		toReboot := rebootState{State: state, targets: state.Hosts, dns: c.dns}
		upgraded := outline(planUpgrade(&cluster.Session{}, later, toUpgrade, UpgradeOptions{}))
		rebooted := outline(planReboot(&cluster.Session{}, s.spec, toReboot, RebootOptions{}), nil)

		equal(t, "an upgrade with "+c.name+" waits", strings.HasSuffix(upgraded, "w1, wait Deployment"), c.waits)
		equal(t, "a reboot with "+c.name+" waits", strings.HasSuffix(rebooted, "w1, wait Deployment"), c.waits)
		equal(t, "an upgrade with nothing to do", outline(planUpgrade(&cluster.Session{}, s.spec, toUpgrade, UpgradeOptions{})), "")
	}
}
