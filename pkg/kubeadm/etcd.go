package kubeadm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Member is a member of etcd. Scripts read it as JSON.
type Member struct {
	ID string `json:"id"`
	// Name is empty until the member has started.
	Name    string `json:"name"`
	Address string `json:"address"`
	Learner bool   `json:"learner"`
	Healthy bool   `json:"healthy"`
}

func (m Member) String() string { return cmp.Or(m.Name, m.Address) }

// Members is etcd's list.
type Members []Member

// ListMembers asks a control plane for the list, and has it try each member.
func ListMembers(ctx context.Context, host remote.Conn) (Members, error) {
	output, err := host.Run(ctx, script("list etcd's members", "list_members", nil, "etcd"))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Members []struct {
			ID, Name             string
			PeerURLs, ClientURLs []string
			IsLearner            bool
		}
	}
	parsed := parseLines(output)
	if err := json.Unmarshal([]byte(parsed.one("members")), &answer); err != nil {
		return nil, fmt.Errorf("read etcd's list of members: %w", err)
	}
	var members Members
	for _, m := range answer.Members {
		member := Member{ID: m.ID, Name: m.Name, Learner: m.IsLearner, Healthy: len(m.ClientURLs) > 0 && slices.Contains(parsed["healthy"], m.ClientURLs[0])}
		for _, text := range m.PeerURLs {
			if peer, err := url.Parse(text); err == nil {
				member.Address = peer.Hostname()
			}
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.String(), b.String()) })
	return members, nil
}

// RemoveMember is for another control plane than the member's own.
func RemoveMember(member Member) remote.Script {
	return script("remove "+member.String()+" from etcd", "remove_member", vars{"member": member.ID}, "etcd")
}

// Find returns the member with that name, or else one with one of the addresses.
func (m Members) Find(name string, addresses ...string) (found *Member) {
	for _, member := range m {
		if member.Name == name && name != "" {
			return &member
		}
		if slices.Contains(addresses, member.Address) {
			found = &member
		}
	}
	return found
}

// Without returns the others.
func (m Members) Without(gone Member) Members {
	return slices.DeleteFunc(slices.Clone(m), func(member Member) bool { return member.ID == gone.ID })
}

// Unwell names the members that are down, or have not finished joining.
func (m Members) Unwell() []string {
	var names []string
	for _, member := range m {
		if !member.Healthy || member.Learner {
			names = append(names, member.String())
		}
	}
	return names
}

func (m Members) votes() (healthy, all int) {
	for _, member := range m {
		if !member.Learner {
			if all++; member.Healthy {
				healthy++
			}
		}
	}
	return healthy, all
}

// CheckRemoval returns an error unless a healthy majority exists both before and after.
func (m Members) CheckRemoval(gone Member) error {
	for i, members := range []Members{m, m.Without(gone)} {
		switch healthy, all := members.votes(); {
		case healthy > all/2:
		case i == 0:
			return plan.Failf("NoQuorum", "etcd has no quorum: %d of %d members are healthy", healthy, all).Thenf("start %s again, or restore a snapshot as docs/operations.md shows", plan.Listed(m.Unwell(), " or "))
		case all == 0:
			return plan.Failf("LastControlPlane", "it is etcd's last member").Thenf("add another control plane first, or end the cluster with `kubectl machines cluster reset`")
		default:
			return plan.Failf("NoQuorum", "etcd would lose its quorum: only %d of the other %d members are healthy", healthy, all).
				Thenf("first start %s again, or remove it with --unreachable", plan.Listed(members.Unwell(), " and "))
		}
	}
	return nil
}
