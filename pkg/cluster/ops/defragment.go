package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Defragment plans to shrink etcd's databases, and to clear the alarm NOSPACE. It needs no API server, and so no Lease.
func Defragment(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
	hosts, err := hostsToDefragment(state)
	if err != nil {
		return nil, err
	}
	seen := defragmentState{State: state, now: time.Now(), disks: map[*cluster.Host]etcd.Disks{}}
	for _, h := range hosts {
		if seen.disks[h], err = etcd.ReadDisks(ctx, session.On(h)); err != nil {
			return nil, fmt.Errorf("%s: %w", h, err)
		}
	}
	return planDefragment(session, spec, seen)
}

// defragmentState is what a defragmentation has seen, beyond the hosts and members.
type defragmentState struct {
	cluster.State
	now   time.Time
	disks map[*cluster.Host]etcd.Disks
}

// hostsToDefragment returns the host of every member, with the leader's last, or the reason not to begin.
func hostsToDefragment(state cluster.State) (cluster.Hosts, error) {
	members := state.EtcdMembers
	switch {
	case !state.Phase.HasControlPlane():
		return nil, state.Err
	case state.EtcdErr != nil:
		return nil, state.EtcdErr
	case members == nil:
		return nil, cmp.Or(state.Err, plan.Failf(reason.EtcdNotStacked, "etcd runs outside the cluster").Thenf("run `etcdctl defrag` on its members"))
	case members.HasAlarm(etcd.Corrupt):
		return nil, members.CheckAlarms()
	}
	if err := cmp.Or(members.CheckQuorum(), members.CheckHealth("each of the others serves nothing while it is defragmented")); err != nil {
		return nil, err
	}
	hosts, err := hostsOfMembers(state)
	leads := func(h *cluster.Host) bool { return h.Member.Leader }
	return slices.Concat(hosts.Where(func(h *cluster.Host) bool { return !leads(h) }), hosts.Where(leads)), err
}

// hostsOfMembers returns the hosts of etcd's members, and an error unless each has one that has answered.
func hostsOfMembers(state cluster.State) (cluster.Hosts, error) {
	hosts := state.Hosts.JoinedControlPlanes().Where(func(h *cluster.Host) bool { return h.Member != nil })
	for _, member := range state.EtcdMembers {
		if !hosts.Any(func(h *cluster.Host) bool { return h.Member.ID == member.ID }) {
			return nil, cmp.Or(checkControlPlanesJoined(state), unlistedControlPlane(member.String()))
		}
	}
	return hosts, nil
}

// checkControlPlanesJoined returns an error unless every control plane of the file has answered, and has joined or has yet to begin.
func checkControlPlanesJoined(state cluster.State) error {
	var problems plan.Problems
	for _, h := range state.Hosts.ControlPlanes() {
		switch {
		case h.Problem() != nil:
			problems.Add(fmt.Errorf("%s: %w", h, h.Problem()))
		case h.State != cluster.Joined && h.State != cluster.Fresh:
			problems.Add(plan.Failf(reason.NotJoined, "the control plane %s is %s", h, h.State).Thenf(runApply))
		}
	}
	return problems.Err()
}

func unlistedControlPlane(name string) error {
	return plan.Failf(reason.UnlistedControlPlane, "the control plane %s is not in the file", name).Thenf("add it, since all have to move together")
}

func planDefragment(session *cluster.Session, spec cluster.Spec, seen defragmentState) (*plan.Plan, error) {
	hosts, err := hostsToDefragment(seen.State)
	if err != nil {
		return nil, err
	}
	d := newDraft(session, spec, seen.State)
	// Under the alarm the API servers cannot compact, so what is in use says nothing of what is to gain.
	full := seen.EtcdMembers.HasAlarm(etcd.NoSpace)
	gains := func(h *cluster.Host) bool { return full || h.Member.Database.Fragmented() }
	var settled []*plan.Task
	for _, h := range hosts.Where(func(h *cluster.Host) bool { return !gains(h) }) {
		settled = append(settled, hostTask(h, plan.Defragment, "", nil))
	}
	d.plan.Add("Check", settled...)
	pending := hosts.Where(gains)
	if len(pending) == 0 {
		d.findings.Warnings = append(d.findings.Warnings, seen.EtcdMembers.SpaceWarnings()...)
		return d.finish(), nil
	}

	roomiest := slices.MaxFunc(hosts, func(a, b *cluster.Host) int {
		return cmp.Compare(seen.disks[a].Snapshots.Free, seen.disks[b].Snapshots.Free)
	})
	for _, h := range hosts {
		if err := seen.disks[h].CheckRoom(h.Member.Database, h == roomiest); err != nil {
			return nil, fmt.Errorf("%s: %w", h, err)
		}
	}
	d.plan.Prepare = d.lockAll(hosts)
	snapshot := d.snapshotOn(roomiest, seen.now)
	d.plan.Add("Take a snapshot", snapshot)
	var turns []turn
	for _, h := range pending {
		turns = append(turns, d.defragmentTurn(h))
	}
	done := d.planRolling(rolling{action: plan.Defragment, stage: "Defragment"}, turns, snapshot)
	if full {
		d.plan.Add("Clear the alarm", &plan.Task{
			Step:  plan.Step{Target: plan.Target{Kind: "Alarm", Name: string(etcd.NoSpace)}, Action: plan.Delete, Detail: "once every member has room"},
			Needs: done,
			Do:    func(ctx context.Context) error { return etcd.ClearNoSpace(ctx, session.On(roomiest)) },
		})
	}
	d.findings.Warnf("each control plane's API server does not answer while its member is defragmented, for some seconds for each GiB")
	return d.finish(), nil
}

func (d draft) defragmentTurn(h *cluster.Host) turn {
	s := &sequence{}
	s.add(d.run(h, etcd.Defragment(*h.Member)))
	s.add(func(ctx context.Context) error {
		_, err := etcd.AwaitHealth(ctx, d.session.On(h))
		return err
	})
	database := h.Member.Database
	return turn{host: h, change: s.run, detail: fmt.Sprintf("compact etcd's database, which takes %s and has %s in use", database, database.InUse)}
}

// lockAll returns the work of taking all the hosts at once, so that no other run stops one of them meanwhile.
func (d draft) lockAll(hosts cluster.Hosts) work {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, d.session.Timeout)
		defer cancel()
		for _, h := range hosts {
			if err := d.session.On(h).Lock(ctx); err != nil {
				return fmt.Errorf("%s: %w", h, err)
			}
		}
		return nil
	}
}
