package node

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// SetHostname plans to rename a host that is in no cluster.
func SetHostname(ctx context.Context, access Access, address, name string) (*plan.Plan, error) {
	if name = strings.ToLower(name); len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		return nil, plan.Failf("Usage", "%.80q cannot be a Node's name", name).Thenf("use at most 63 letters, digits, dashes and dots")
	}
	f := &Fleet{Access: access, Cluster: &kubeadm.Cluster{Version: clusterfile.DefaultVersion}}
	h := f.NewHost(clusterfile.Host{Address: address}, remote.Target{Address: address})
	f.Observe(ctx, h)
	task := h.Task(plan.Update, "", nil)
	if h.Facts != nil && h.Hostname != name {
		task = h.Task(plan.Update, "hostname "+h.Hostname+" to "+name, func(ctx context.Context) error { return h.Change(ctx, kubeadm.Rename(name)) })
		if h.HasCluster() {
			h.Refuse("Joined", "run `kubectl machines node remove "+h.NodeName()+"` first", "it is in a cluster, where a Node cannot be renamed")
		}
	}
	if len(h.Problems) > 0 {
		task = h.Refusal(plan.Update)
	}
	f.Plan.Add("Rename", task)
	return &f.Plan, nil
}
