package ops

import (
	"cmp"
	"context"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Rename plans to set the name of a host that is in no cluster.
func Rename(ctx context.Context, session *cluster.Session, address, name string) (*plan.Plan, error) {
	name = strings.ToLower(name)
	if !cluster.IsValidNodeName(name) {
		return nil, plan.Failf(reason.Usage, "%.80q cannot be a Node's name", name).Thenf("use at most 63 letters, digits, dashes and dots")
	}
	spec := cluster.Spec{Cluster: kubeadm.Cluster{Version: clusterfile.DefaultVersion}}
	wanted := cluster.HostSpec{Host: clusterfile.Host{Address: address}, Route: session.Login.Route(address)}
	return planRename(session, session.GatherFacts(ctx, spec, wanted)[0], name), nil
}

func planRename(session *cluster.Session, h *cluster.Host, name string) *plan.Plan {
	task := hostTask(h, plan.Update, "", nil)
	switch {
	case !h.Reached:
		task.Problem = h.Err
	case h.Facts.Hostname == name:
	case h.Facts.HasCluster():
		task.Problem = plan.Failf(reason.Joined, "it is in a cluster, where a Node cannot be renamed").
			Thenf("run `kubectl machines node remove %s` first", cmp.Or(h.Facts.KubeletName, strings.ToLower(h.Facts.Hostname)))
	default:
		task.Detail = "hostname " + h.Facts.Hostname + " to " + name
		task.Do = func(ctx context.Context) error { return session.On(h).RunLocked(ctx, host.Rename(name)) }
	}
	p := &plan.Plan{}
	p.Add("Rename", task)
	return p
}
