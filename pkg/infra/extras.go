package infra

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
)

// Labels that the add-ons set. Neither names the cluster.
const (
	serviceLabel = "hcloud-ccm/service-uid"
	// AutoscalerLabel names the autoscaler's pool, on a server and on its Node.
	AutoscalerLabel = "hcloud/node-group"
)

// Claims are what a cluster's API says that its add-ons have made. Nil stands for an API that has not answered.
type Claims struct {
	// Services has the name of each, by its UID.
	Services map[string]string
	// Volumes has each PersistentVolume, by the ID of its volume.
	Volumes map[int64]VolumeClaim
	// NodeServers has the ID of each Node's server.
	NodeServers []int64
}

// VolumeClaim is what a PersistentVolume says of its volume.
type VolumeClaim struct {
	// Claim is its PersistentVolumeClaim, or else its own name.
	Claim  string
	Retain bool
}

// Extra is something that is billed because of the cluster, and that we have not created.
type Extra struct {
	hetzner.Resource
	// About says what it is for.
	About string
	Cost  hetzner.Cost
	// claimed is set if the cluster's API, or a label, shows that it is this cluster's. Only then may we label it.
	claimed bool
	// disposable is set if it would go with its Service or its claim.
	disposable bool
}

// Extras are all of them.
type Extras struct {
	// PoolServers are the autoscaler's, and go with the cluster.
	PoolServers []Extra
	// Data has load balancers, volumes and addresses, which stay by default.
	Data []Extra
}

// FindExtras lists what the add-ons have made. With no claims it goes by the labels of an earlier destroy, and by where things are attached.
func (s *State) FindExtras(ctx context.Context, claims *Claims, prices hetzner.Prices) (Extras, error) {
	volumes, err := s.Project.Volumes(ctx)
	if err != nil {
		return Extras{}, err
	}
	addresses, err := s.Project.PrimaryIPs(ctx)
	if err != nil {
		return Extras{}, err
	}
	f := extraFinder{State: s, claims: claims, prices: prices}
	extras := Extras{PoolServers: f.poolServers()}
	isOurs := func(server int64) bool {
		_, own := s.Servers.WithID(server)
		return own || slices.ContainsFunc(extras.PoolServers, func(e Extra) bool { return e.ID == server })
	}
	for _, balancer := range s.All.Balancers {
		network := s.ownOrLeftNetwork()
		inOwnNetwork := network != nil && balancer.Private[network.ID].IsValid()
		if extra := f.balancer(balancer); extra.claimed || inOwnNetwork && balancer.Labels[serviceLabel] != "" {
			extras.Data = append(extras.Data, extra)
		}
	}
	for _, volume := range volumes {
		if extra := f.volume(volume); extra.claimed || isOurs(volume.Server) {
			extras.Data = append(extras.Data, extra)
		}
	}
	for _, address := range addresses {
		if address.OutlivesServer && isOurs(address.Server) {
			extras.Data = append(extras.Data, Extra{Resource: address.Resource, About: "it is set to outlive its server", Cost: prices.IPv4(address.Location)})
		}
	}
	return extras, nil
}

type extraFinder struct {
	*State
	claims *Claims
	prices hetzner.Prices
}

// byLabels returns what an earlier destroy has noted on a resource.
// That it is disposable counts only for that same destroy: a later cluster of the same name may have come to rely on it.
func (f extraFinder) byLabels(resource hetzner.Resource) Extra {
	claimed := resource.Labels[clusterfile.FromClusterLabel] == f.Cluster
	sameDestroy := f.claims == nil && (f.Destroying() || len(f.Servers) == 0)
	return Extra{Resource: resource, claimed: claimed, disposable: claimed && sameDestroy && resource.Labels[disposableLabel] != ""}
}

// poolServers does not go by the pool's name alone, which the pool of another cluster can have too.
func (f extraFinder) poolServers() (extras []Extra) {
	for server := range f.All.Servers.All() {
		pool := server.Labels[AutoscalerLabel]
		if !strings.HasPrefix(pool, f.Cluster+"-") || server.Labels[hetzner.ClusterLabel] != "" {
			continue
		}
		extra := f.byLabels(server.Resource)
		isNode := f.claims != nil && slices.Contains(f.claims.NodeServers, server.ID)
		behindOurFirewall := f.Firewall != nil && slices.Contains(f.Firewall.Servers, server.ID)
		if !extra.claimed && !isNode && !behindOurFirewall {
			continue
		}
		extra.claimed = true
		extra.About = "the autoscaler's, in the pool " + pool
		extra.Cost = f.prices.Server(server.Type, server.Location)
		extras = append(extras, extra)
	}
	slices.SortFunc(extras, func(a, b Extra) int { return strings.Compare(a.Name, b.Name) })
	return extras
}

func (f extraFinder) balancer(balancer *hetzner.Balancer) Extra {
	extra := f.byLabels(balancer.Resource)
	extra.About = "made for a Service"
	extra.Cost = f.prices.Balancer(balancer.Type, balancer.Location)
	if f.claims == nil {
		return extra
	}
	if service, found := f.claims.Services[balancer.Labels[serviceLabel]]; found {
		extra.About = "made for the Service " + service
		extra.claimed = true
		extra.disposable = true
	}
	return extra
}

func (f extraFinder) volume(volume *hetzner.Volume) Extra {
	extra := f.byLabels(volume.Resource)
	extra.About = fmt.Sprintf("%d GB", volume.Gigabytes)
	extra.Cost = f.prices.Volume(volume.Gigabytes)
	if f.claims == nil {
		return extra
	}
	if claim, found := f.claims.Volumes[volume.ID]; found {
		extra.About += " for " + claim.Claim
		extra.claimed = true
		extra.disposable = !claim.Retain
		if claim.Retain {
			extra.About += ", with the reclaim policy Retain"
		}
	}
	return extra
}
