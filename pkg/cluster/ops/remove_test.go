package ops

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// remove plans the removal of Nodes, as node remove would see them.
func (s *scene) remove(drain node.Drain, names ...string) *plan.Plan {
	seen := removeState{State: s.state()}
	for _, name := range names {
		h := *s.host(name)
		h.NodeName = name
		h.Node = seen.Nodes.Named(name)
		seen.leaving = append(seen.leaving, &h)
	}
	seen.Hosts = nil
	return planRemove(&cluster.Session{}, seen, drain)
}

func TestRemovalsKeepTheQuorumTogether(t *testing.T) {
	all := []string{"cp1", "cp2", "cp3", "w1"}
	for _, c := range []struct {
		off, leaving string
		unreachable  bool
		want         string
	}{
		{"", "cp3 w1 cp2", false, "remove w1, remove cp3, remove cp2"},
		{"", "cp3 cp2 cp1", false, "remove cp1 LastControlPlane, remove cp3, remove cp2"},
		{"cp3", "cp2 w1", false, "remove cp2 NoQuorum, remove w1"},
		{"cp3", "cp3", false, "remove cp3 Unreachable"},
		{"cp3", "cp3", true, "remove cp3"},
		{"cp2 cp3", "cp3", true, "remove cp3 NoQuorum"},
	} {
		s := newScene(t, all...).joined(all...).off(strings.Fields(c.off)...)
		p := s.remove(node.Drain{NodeUnreachable: c.unreachable}, strings.Fields(c.leaving)...)
		equal(t, fmt.Sprintf("removing %s with %q off", c.leaving, c.off), outline(p, nil), c.want)
	}
}

func TestOnlyAHostInNoClusterIsRenamed(t *testing.T) {
	s := newScene(t, "cp1", "w1", "w2").joined("cp1").off("w2")
	for _, c := range [][3]string{
		{"w1", "new", "update w1"},
		{"w1", "w1", ""},
		{"cp1", "new", "update cp1 Joined"},
		{"w2", "new", "update w2 Unreachable"},
	} {
		equal(t, c[0]+" to "+c[1], outline(planRename(&cluster.Session{}, s.host(c[0]), c[1]), nil), c[2])
	}
}
