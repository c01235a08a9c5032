package ops

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

const gib = 1 << 30

// threeMembers have 2 GiB of quota, with half a GiB in their files, all in use. cp1 leads.
func threeMembers(t *testing.T) *scene {
	s := newScene(t, "cp1", "cp2", "cp3", "w1").joined("cp1", "cp2", "cp3", "w1")
	s.answers.EtcdMembers[0].Leader = true
	return s.databases(gib/2, gib/2)
}

func (s *scene) databases(size, inUse etcd.Bytes) *scene {
	for i := range s.answers.EtcdMembers {
		s.answers.EtcdMembers[i].Database = etcd.Database{Size: size, InUse: inUse, Quota: 2 * gib}
	}
	return s
}

// alarm has cp2 raise one.
func (s *scene) alarm(kind etcd.AlarmType) *scene {
	members := s.answers.EtcdMembers
	for i := range members {
		members[i].Alarms = append(members[i].Alarms, etcd.Alarm{Type: kind, MemberID: members[1].ID})
	}
	return s
}

func (s *scene) defragment(free etcd.Bytes) (*plan.Plan, error) {
	seen := defragmentState{State: s.state(), disks: map[*cluster.Host]etcd.Disks{}}
	for _, h := range seen.Hosts {
		disk := etcd.Disk{Device: "/dev/sda1", Free: free}
		seen.disks[h] = etcd.Disks{Data: disk, Snapshots: disk}
	}
	return planDefragment(&cluster.Session{}, s.spec, seen)
}

func TestWhatADefragmentationDoes(t *testing.T) {
	const all = "create Snapshot, defragment cp2, defragment cp3, defragment cp1"
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"nothing to gain":           {func(*scene) {}, ""},
		"half of each file is free": {func(s *scene) { s.databases(gib, gib/2) }, all},
		"a killed run has left one": {func(s *scene) { s.answers.EtcdMembers[2].Database.Size = gib }, "create Snapshot, defragment cp3"},
		"full, with no API":         {func(s *scene) { s.databases(2*gib, 2*gib).alarm(etcd.NoSpace).withoutAPI() }, all + ", delete Alarm"},
		"a worker is off":           {func(s *scene) { s.databases(gib, gib/2).off("w1") }, all},
		"no room for the snapshot":  {func(s *scene) { s.databases(4*gib, 2*gib) }, "error DiskFull"},
		"a member is down":          {func(s *scene) { s.off("cp3") }, "error EtcdUnhealthy"},
		"two are down":              {func(s *scene) { s.off("cp2", "cp3").withoutAPI() }, "error NoQuorum"},
		"a member is not listed":    {func(s *scene) { s.hosts = slices.Delete(s.hosts, 1, 2) }, "error UnlistedControlPlane"},
		"full and corrupt":          {func(s *scene) { s.alarm(etcd.NoSpace).alarm(etcd.Corrupt) }, "error EtcdCorrupt"},
		"etcd is outside":           {func(s *scene) { s.answers.EtcdMembers = nil }, "error EtcdNotStacked"},
	} {
		s := threeMembers(t)
		c.change(s)
		equal(t, name, outline(s.defragment(5*gib)), c.want)
	}
}

func TestAStatusNamesTheAlarmAndWarnsBeforeIt(t *testing.T) {
	full := threeMembers(t).databases(2*gib, gib).alarm(etcd.NoSpace)
	status := full.status()
	equal(t, "the phase", status.Phase, cluster.Running)
	equal(t, "the number of problems", len(status.Problems), 1)
	contains(t, fmt.Sprint(status.Problems), "NOSPACE, and takes no writes: the database of cp2")
	equal(t, "an upgrade", outline(full.upgrade(1)), "error EtcdFull")

	status = threeMembers(t).databases(gib*7/4, gib).status()
	equal(t, "the number of problems", len(status.Problems), 0)
	contains(t, fmt.Sprint(status.Warnings), "1.8 GiB of 2.0 GiB, and writes stop when it is full; run `kubectl machines cluster defragment`")
	contains(t, fmt.Sprint(threeMembers(t).databases(gib*7/4, gib*7/4).status().Warnings), "delete objects")
}
