package ops

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// fitting says which Nodes of the data the hosts can be again. A host whose kubelet has no certificate is a new one.
func (d *restoreDraft) fitting() restore.Fitting {
	f := restore.Fitting{Cluster: d.wanted, Isolated: d.seen.mark.Isolated, Machines: map[string]restore.Machine{}, First: d.first.Backend()}
	for _, h := range d.nodeHosts() {
		if h.Facts.KubeletName == "" || f.Isolated {
			f.NewNames = append(f.NewNames, h.NodeName)
		} else {
			f.Machines[h.NodeName] = restore.Machine{ID: h.Facts.MachineID, Rejoins: h.Spec.IsControlPlane() && h != d.first}
		}
	}
	return f
}

// start serves the data to us alone, fits it to the hosts, and then starts the first control plane with the settings that the data has.
func (d *restoreDraft) start(ctx context.Context) error {
	first := d.session.On(d.first)
	if err := d.steps.StartBare(ctx, first, d.session.HasTunnels(ctx, d.first)); err != nil {
		return err
	}
	if err := d.reconnect(ctx); err != nil {
		return err
	}
	client := d.session.API()
	if err := d.fitting().Apply(ctx, client); err != nil {
		return err
	}
	state, err := cluster.ObserveAPI(ctx, d.session)
	if err != nil {
		return err
	}
	external, err := cluster.UsesExternalCloud(ctx, d.session, state)
	if err != nil {
		return err
	}
	registration := d.steps.First
	registration.ExternalCloud = (external || registration.ExternalCloud && len(state.Nodes) == 0) && !d.state.Addressing.Ignores(registration.Name)
	config, err := kubeadm.StoredInitConfig(ctx, client, registration)
	if err != nil {
		return err
	}
	if err := first.RunLocked(ctx, d.steps.Start(config, state.Nodes.Named(registration.Name))); err != nil {
		return err
	}
	return d.reconnect(ctx)
}

func (d *restoreDraft) reconnect(ctx context.Context) error {
	return d.session.Reconnect(ctx, d.spec, cluster.Hosts{d.first})
}

// connected has work wait for the API, which a rerun may have found starting.
func (d *restoreDraft) connected(do work) work {
	return func(ctx context.Context) error {
		if d.session.API() != nil {
			return do(ctx)
		}
		plan.Doing(ctx, "wait for the API")
		if err := d.reconnect(ctx); err != nil {
			return err
		}
		return do(ctx)
	}
}

// runWithNode runs a script that is made from the host's Node, which may be nil.
func (d *restoreDraft) runWithNode(ctx context.Context, h *cluster.Host, script func(*corev1.Node) remote.Script) error {
	var n *corev1.Node
	find := func(ctx context.Context) (err error) {
		n, err = d.session.API().Nodes().Find(ctx, "", h.NodeName)
		return err
	}
	if err := kube.RetryTransient(ctx, d.connected(find)); err != nil {
		return err
	}
	return d.session.On(h).RunLocked(ctx, script(n))
}

// planRest looks at the cluster as it is by now, and plans its joins and add-ons.
func (d *restoreDraft) planRest(ctx context.Context) (*plan.Plan, error) {
	if err := d.reconnect(ctx); err != nil {
		return nil, err
	}
	if err := restore.AwaitControllers(ctx, d.session.API()); err != nil {
		return nil, plan.Failf(reason.NotReady, "wait for the controller manager on %s: %w", d.first, err).Thenf("see its log, then %s", plan.RunAgain)
	}
	spec, state, err := d.asked.observeHosts(ctx)
	if err := cmp.Or(err, state.Err); err != nil {
		return nil, err
	}
	return Apply(ctx, d.session, spec, state, d.asked.request)
}
