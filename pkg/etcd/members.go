// Package etcd reads and changes the members of a cluster's etcd, does the arithmetic of its quorum, and takes snapshots.
package etcd

import (
	"cmp"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Member is a member of etcd. Scripts read it as JSON.
type Member struct {
	ID string `json:"id"`
	// Name is empty until the member has started.
	Name    string `json:"name"`
	Address string `json:"address"`
	Learner bool   `json:"learner"`
	// Healthy is also set for a member that is out of space, since that still votes.
	Healthy bool `json:"healthy"`

	// The rest is what the member says of itself, if it answers.
	Leader   bool     `json:"leader,omitempty"`
	Revision int64    `json:"-"`
	Database Database `json:"database,omitzero"`
	// Alarms are those that it enforces, whichever member they are about.
	Alarms []Alarm `json:"alarms,omitempty"`
}

func (m Member) String() string { return cmp.Or(m.Name, m.Address) }

// Members is etcd's list. It is nil if it is not known, or if etcd runs outside the cluster.
type Members []Member

// Find returns the member with that name, or else one with one of the addresses, or nil.
func (m Members) Find(name string, addresses ...string) (found *Member) {
	for _, member := range m {
		if name != "" && member.Name == name {
			return &member
		}
		if slices.Contains(addresses, member.Address) {
			found = &member
		}
	}
	return found
}

// Without returns the other members.
func (m Members) Without(gone Member) Members {
	return slices.DeleteFunc(slices.Clone(m), func(member Member) bool { return member.ID == gone.ID })
}

// Unhealthy names the members that are down, or have not finished joining.
func (m Members) Unhealthy() (names []string) {
	for _, member := range m {
		if !member.Healthy || member.Learner {
			names = append(names, member.String())
		}
	}
	return names
}

// votes counts the healthy voters, and all voters. A learner has no vote.
func (m Members) votes() (healthy, all int) {
	for _, member := range m {
		if member.Learner {
			continue
		}
		all++
		if member.Healthy {
			healthy++
		}
	}
	return healthy, all
}

// HasQuorum reports whether more than half of the voters are healthy.
func (m Members) HasQuorum() bool {
	healthy, all := m.votes()
	return healthy > all/2
}

// CheckQuorum returns an error unless there is a quorum.
func (m Members) CheckQuorum() error {
	if m.HasQuorum() {
		return nil
	}
	if m.HasAlarm(Corrupt) {
		return m.CheckAlarms() // It makes every member unhealthy.
	}
	healthy, all := m.votes()
	return plan.Failf(reason.NoQuorum, "etcd has no quorum: %d of %d members are healthy", healthy, all).
		Thenf("start %s again; if they are gone for good, run `kubectl machines cluster recover`", plan.Listed(m.Unhealthy(), " or "))
}

// CheckRemoval returns an error unless there is a quorum both before and after a member's removal.
func (m Members) CheckRemoval(gone Member) error {
	if err := m.CheckQuorum(); err != nil {
		return err
	}
	staying := m.Without(gone)
	healthy, all := staying.votes()
	switch {
	case staying.HasQuorum():
		return nil
	case all == 0:
		return plan.Failf(reason.LastControlPlane, "it is etcd's last member").
			Thenf("add another control plane first, or end the cluster with `kubectl machines cluster reset`")
	default:
		return plan.Failf(reason.NoQuorum, "etcd would lose its quorum: only %d of the other %d members are healthy", healthy, all).
			Thenf("first start %s again, or remove it with --unreachable", plan.Listed(staying.Unhealthy(), " and "))
	}
}

// CheckHealth returns an error unless every member is healthy and has joined. The error ends with why that matters now.
func (m Members) CheckHealth(consequence string) error {
	names := m.Unhealthy()
	if len(names) == 0 {
		return nil
	}
	return plan.Failf(reason.EtcdUnhealthy, "etcd's member %s is not healthy, and %s", plan.Listed(names, " and "), consequence).
		Thenf("start it again, or run `kubectl machines node remove %s --unreachable`", names[0])
}
