package ops

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// RemoveOptions are the flags that permit a removal.
type RemoveOptions struct {
	Drain node.Drain
	// DeleteServers permits deleting a server that we have created, and DeleteData one whose volumes would be lost or stranded.
	DeleteServers, DeleteData bool
	// NoBackup leaves out the archive that a backups section has made before a control plane is replaced.
	NoBackup bool

	// keepsLocation reports whether pods can still run there afterwards. If it is nil, they can everywhere.
	keepsLocation func(string) bool
}

// withCloud adds the servers to a state from ObserveAPI, if we have created any. The cluster's own token is sure to be for their project.
func withCloud(ctx context.Context, session *cluster.Session, state cluster.State) (cluster.State, error) {
	if len(state.Record.Servers) == 0 {
		return state, nil
	}
	project, err := addons.Project(ctx, session.API(), session.Cloud)
	if err == nil {
		state.Cloud, err = infra.Observe(ctx, project, state.Cluster.Name)
	}
	return state, err
}

// checkServers returns what keeps each Node's server from being deleted, by the Node's name.
func (o RemoveOptions) checkServers(ctx context.Context, session *cluster.Session, state cluster.State, names []string) (map[string]error, error) {
	obstacles := map[string]error{}
	if state.Cloud == nil {
		return obstacles, nil
	}
	volumes, err := node.ReadVolumes(ctx, session.API())
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		server, found := state.ServerOf(name)
		switch {
		case !found:
		case !o.DeleteServers:
			obstacles[name] = plan.Failf(reason.NeedsDeleteServers, "its server was created for this cluster, and would be deleted with its disk").
				Thenf("add --delete-servers")
		default:
			obstacles[name] = cmp.Or(infra.CheckUnprotected(server.Resource), o.checkVolumes(volumes, state.Nodes, state.Nodes.Named(name), server))
		}
	}
	return obstacles, nil
}

// checkVolumes refuses a server whose disk holds a volume, or whose volumes no other server could attach. The Node may be nil.
func (o RemoveOptions) checkVolumes(volumes []node.Volume, all node.List, n *corev1.Node, server infra.Server) error {
	if o.DeleteData || n == nil {
		return nil
	}
	usesVolumes := !server.IsControlPlane() || server.Volumes > 0
	leavesLocation := usesVolumes && o.keepsLocation != nil && !o.keepsLocation(server.Location)
	var local, stranded []string
	for _, volume := range volumes {
		if volume.MayBeOnDiskOf(n, all) {
			local = append(local, volume.String())
		}
		if _, inCloud := volume.HetznerID(); inCloud && leavesLocation && volume.IsTiedTo(n) {
			stranded = append(stranded, volume.String())
		}
	}
	switch {
	case len(local) > 0:
		return plan.Failf(reason.NeedsDeleteData, "its disk holds the data of %s", plan.Listed(local, ", ")).
			Thenf("move that data, or add --delete-data to lose it")
	case len(stranded) > 0:
		return plan.Failf(reason.NeedsDeleteData, "the volumes of %s cannot leave %s, where no server would be left to attach them", plan.Listed(stranded, ", "), server.Location).
			Thenf("keep a worker there, or add --delete-data to leave them unusable")
	default:
		return nil
	}
}

// deletionTask deletes a Node's server, and only then forgets it: the server holds the mark by which an apply finds the removal.
func (r *remove) deletionTask(server infra.Server, removal *plan.Task) *plan.Task {
	s := &sequence{}
	s.add(func(ctx context.Context) error { return r.state.Cloud.Project.Delete(ctx, server.Resource) })
	s.add(r.forget(server.Name))
	detail := server.Type + " in " + server.Location + ", with its disk"
	return &plan.Task{Step: plan.Step{Target: server.Target(), Action: plan.Delete, Detail: detail}, Needs: []*plan.Task{removal}, Do: s.run}
}
