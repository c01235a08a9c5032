package ops

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// DestroyOptions are the flags of a destroy.
type DestroyOptions struct {
	// DeleteData adds the add-ons' volumes and load balancers.
	DeleteData bool
	// NoBackup leaves out the archive that a backups section has made first.
	NoBackup bool
}

// Destroy plans to delete all that a file's hetzner section has made.
func Destroy(ctx context.Context, session *cluster.Session, spec cluster.Spec, options DestroyOptions) (*plan.Plan, error) {
	if !spec.OwnsServers() {
		return nil, plan.Failf(reason.InvalidFile, "the file has no hetzner section, so its hosts are not ours to delete").
			Thenf("`kubectl machines cluster reset` takes the cluster off them")
	}
	cloud, err := cluster.ObserveCloud(ctx, session, spec)
	if err != nil {
		return nil, err
	}
	teardown := infra.Teardown{State: cloud, DeleteData: options.DeleteData}
	var claimsErr, pricesErr error
	teardown.Claims, claimsErr = readClaims(ctx, session, spec, cloud)
	teardown.Prices, pricesErr = cloud.Project.Prices(ctx)
	teardown.Extras, err = cloud.FindExtras(ctx, teardown.Claims, teardown.Prices)
	if err != nil {
		return nil, err
	}
	p, err := teardown.Plan()
	if err != nil {
		return nil, err
	}
	if claimsErr != nil && !cloud.Destroying() {
		p.Warn(fmt.Sprintf("the cluster cannot be asked which volumes and load balancers are its own, so none is deleted, and some may go unnamed: %v", claimsErr))
	}
	if !options.NoBackup {
		startWithBackup(p, backupBeforeDestroy(ctx, session, spec, cloud))
	}
	if pricesErr != nil {
		p.Warn(fmt.Sprintf("the plan has no prices: %v", pricesErr))
	}
	if len(p.Stages) == 0 {
		p.Warn(fmt.Sprintf("%s has nothing of a cluster called %s; unless it was destroyed before, check the token", cloud.Project, cloud.Cluster))
	}
	return p, nil
}

// readClaims asks the cluster what its add-ons have made. It returns nil, and no error, if there is no cluster to ask.
func readClaims(ctx context.Context, session *cluster.Session, spec cluster.Spec, cloud *infra.State) (*infra.Claims, error) {
	spec = spec.OnServers(cloud, cloud.Servers.Where(infra.Server.IsControlPlane), session.Login)
	state, err := cluster.Observe(ctx, session, spec)
	// What a drill's data names is the real cluster's.
	if err == nil && (state.Phase.IsNew() || state.Record.Isolated) {
		return nil, nil
	}
	if err := cmp.Or(err, state.Err); err != nil {
		return nil, err
	}
	claims := &infra.Claims{Services: map[string]string{}, Volumes: map[int64]infra.VolumeClaim{}}
	for _, n := range state.Nodes {
		if id, isServer := hetzner.ServerID(n.Spec.ProviderID); isServer {
			claims.NodeServers = append(claims.NodeServers, id)
		}
	}
	services, err := session.API().Objects(corev1.SchemeGroupVersion.WithKind("Service")).Metadata().List(ctx, "", "")
	if err != nil {
		return nil, err
	}
	for _, service := range services {
		claims.Services[string(service.UID)] = service.Namespace + "/" + service.Name
	}
	volumes, err := node.ReadVolumes(ctx, session.API())
	if err != nil {
		return nil, err
	}
	for _, volume := range volumes {
		if id, inCloud := volume.HetznerID(); inCloud {
			retain := volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || claims.Volumes[id].Retain
			claims.Volumes[id] = infra.VolumeClaim{Claim: volume.String(), Retain: retain}
		}
	}
	return claims, nil
}
