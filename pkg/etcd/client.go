package etcd

import (
	"cmp"
	"context"
	_ "embed" // For the shell library.
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// Library is the shell library that talks to a control plane's own member.
//
//go:embed etcd.sh
var Library string

// ClientPort is where a member serves the API server.
const ClientPort = 2379

// RestoreAdvice is the next action for a cluster whose data is out of reach.
const RestoreAdvice = "restore a backup with `kubectl machines cluster restore`"

// List asks a control plane for the members, and has it try each of them.
func List(ctx context.Context, controlPlane host.Handle) (Members, error) {
	output, err := controlPlane.Run(ctx, script.New("list etcd's members", "list_members", nil, Library))
	if err != nil {
		return nil, err
	}
	return parseMembers(script.Parse(output))
}

func parseMembers(output script.Output) (members Members, err error) {
	var answer struct {
		Members []struct {
			ID, Name             string
			PeerURLs, ClientURLs []string
			IsLearner            bool
		}
	}
	if err := json.Unmarshal([]byte(output.Text("members")), &answer); err != nil {
		return nil, fmt.Errorf("read etcd's list of members: %w", err)
	}
	for _, listed := range answer.Members {
		member := Member{ID: listed.ID, Name: listed.Name, Learner: listed.IsLearner}
		if len(listed.ClientURLs) > 0 {
			member.Healthy = slices.Contains(output["healthy"], listed.ClientURLs[0])
			member.readStatus(output, listed.ClientURLs[0])
		}
		for _, text := range listed.PeerURLs {
			if peer, err := url.Parse(text); err == nil {
				member.Address = peer.Hostname()
			}
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.String(), b.String()) })
	return members, nil
}

// Remove removes a member through another control plane, and returns once that one's list lacks it.
// It keeps trying, since etcd refuses changes for some seconds after the last one.
func Remove(ctx context.Context, survivor host.Handle, gone Member) error {
	var refusal error
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		removed, err := tryRemoval(ctx, survivor, gone)
		if err != nil && plan.ReasonOf(err) == reason.CommandFailed {
			refusal = err
			return false, nil
		}
		return removed, err
	})
	if err != nil && ctx.Err() != nil {
		return cmp.Or(refusal, err)
	}
	return err
}

func tryRemoval(ctx context.Context, survivor host.Handle, gone Member) (removed bool, err error) {
	members, err := List(ctx, survivor)
	if err != nil {
		return false, err
	}
	if len(members.Without(gone)) == len(members) {
		return true, nil
	}
	if err := members.CheckRemoval(gone); err != nil {
		return false, err
	}
	remove := script.New("remove "+gone.String()+" from etcd", "remove_member", script.Vars{"member": gone.ID}, Library)
	return false, survivor.RunLocked(ctx, remove)
}

// Snapshot returns the script that saves etcd's data and the cluster's keys on a control plane, and the new directory for them.
func Snapshot(now time.Time) (s remote.Script, dir string) {
	dir = path.Join("/var/lib/kubectl-machines/backups", now.UTC().Format("20060102T150405Z"))
	return script.New("take a snapshot of etcd", "take_snapshot", script.Vars{"backup": dir}, Library), dir
}
