package fakehetzner

import (
	"net/http"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/utils/ptr"
)

type balancer struct {
	*member
	// ready is set once its create has ended. Until then it shows no addresses.
	ready, isPublic bool
	service         schema.LoadBalancerCreateRequestService
	targets         []*server
}

// AddBalancer adds a load balancer in a network, as hcloud-ccm would for a Service.
func (p *Project) AddBalancer(name, network string, balancerLabels map[string]string) {
	defer p.lock()()
	b := p.addBalancer(name, "nbg1", balancerLabels)
	n := p.networks[p.named("networks "+network).id]
	b.private[n] = p.freeAddress(n, b.location, netip.Addr{})
	b.ready = true
}

// Targets names the servers behind a load balancer, sorted.
func (p *Project) Targets(name string) (names []string) {
	defer p.lock()()
	for _, s := range p.targetsOf(p.balancers[p.named("load_balancers "+name).id]) {
		names = append(names, s.name)
	}
	slices.Sort(names)
	return names
}

func (p *Project) addBalancer(name, location string, labels map[string]string) *balancer {
	b := &balancer{member: p.addMember("load_balancers", name, location, labels), isPublic: true}
	p.balancers[b.id] = b
	b.body = func() any { return p.balancerBody(b) }
	b.remove = func() answer { return p.removal(b.member, "delete_load_balancer") }
	return b
}

func (p *Project) targetsOf(b *balancer) []*server {
	return slices.DeleteFunc(slices.Clone(b.targets), func(s *server) bool { return !p.exists(s.resource) })
}

func (p *Project) balancerBody(b *balancer) schema.LoadBalancer {
	body := schema.LoadBalancer{ID: b.id, Name: b.name, Labels: b.labels}
	body.LoadBalancerType.Name = "lb11"
	body.Location.Name = b.location
	body.Protection.Delete = b.protected
	body.PublicNet.Enabled = b.isPublic
	if !b.ready {
		return body
	}
	body.PublicNet.IPv4.IP = b.public.String()
	for n, address := range b.private {
		body.PrivateNet = append(body.PrivateNet, schema.LoadBalancerPrivateNet{Network: n.id, IP: address.String()})
	}
	for _, s := range p.targetsOf(b) {
		health := schema.LoadBalancerTargetHealthStatus{ListenPort: *b.service.ListenPort, Status: "unhealthy"}
		if p.machines.Healthy(b.id, s.anyPrivate()) {
			health.Status = "healthy"
		}
		body.Targets = append(body.Targets, schema.LoadBalancerTarget{
			Type:         "server",
			Server:       &schema.LoadBalancerTargetServer{ID: s.id},
			UsePrivateIP: true,
			HealthStatus: []schema.LoadBalancerTargetHealthStatus{health},
		})
	}
	return body
}

func (p *Project) createBalancer(request schema.LoadBalancerCreateRequest) answer {
	labels, refusal := p.checkNew("load_balancers", request.Name, request.Labels)
	if refusal != nil {
		return *refusal
	}
	if len(request.Services) != 1 || !validCheck(request.Services[0].HealthCheck) {
		return invalid("services")
	}
	location := ptr.Deref(request.Location, "")
	attached := p.networks[ptr.Deref(request.Network, 0)]
	private := p.freeAddress(attached, location, netip.Addr{})
	if request.Network != nil && !private.IsValid() {
		return noAddress()
	}
	b := p.addBalancer(request.Name, location, labels)
	b.service = request.Services[0]
	b.isPublic = ptr.Deref(request.PublicInterface, true)
	if private.IsValid() {
		b.private[attached] = private
	}
	creation := p.balanceStep(b, "create_load_balancer")
	creation.done = func() { b.ready = true }
	creation.failed = func() { p.drop(b.resource) }
	return answer{http.StatusCreated, map[string]any{"load_balancer": b.resource, "action": p.start(b.resource, creation)[0]}}
}

func validCheck(check *schema.LoadBalancerCreateRequestServiceHealthCheck) bool {
	within := func(value *int, least, most int) bool { return value != nil && *value >= least && *value <= most }
	if check == nil || check.Protocol != "tcp" && check.Protocol != "http" {
		return false
	}
	return within(check.Interval, 3, 60) && within(check.Timeout, 1, 60) && within(check.Retries, 1, 5)
}

// balanceStep gives the machines the load balancer as it is now, once it is in a network.
func (p *Project) balanceStep(b *balancer, command string) step {
	wanted, machines := Balancer{ID: b.id, Public: b.public, Private: b.anyPrivate(), Service: b.service}, p.machines
	if !wanted.Private.IsValid() {
		return step{command: command}
	}
	for _, s := range p.targetsOf(b) {
		wanted.Targets = append(wanted.Targets, s.anyPrivate())
	}
	return step{command: command, work: func() error { return machines.Balance(wanted) }}
}

func (p *Project) attachBalancer(id int64, request schema.LoadBalancerActionAttachToNetworkRequest) answer {
	b, n := p.balancers[id], p.networks[request.Network]
	if b.private[n].IsValid() {
		return failure(http.StatusUnprocessableEntity, "load_balancer_already_attached", "it is attached already")
	}
	wanted, _ := netip.ParseAddr(ptr.Deref(request.IP, "")) // Without one, any will do.
	address := p.freeAddress(n, b.location, wanted)
	if !address.IsValid() {
		return noAddress()
	}
	b.private[n] = address
	return p.act(b.resource, p.balanceStep(b, "attach_to_network"))
}

func (p *Project) addTarget(id int64, request schema.LoadBalancerActionAddTargetRequest) answer {
	b, s := p.balancers[id], p.servers[request.Server.ID]
	switch {
	case s == nil || !p.exists(s.resource):
		return notFound()
	case !ptr.Deref(request.UsePrivateIP, false):
		return invalid("use_private_ip") // Hetzner takes public targets too, but the fake has none.
	case !b.anyPrivate().IsValid():
		return failure(http.StatusUnprocessableEntity, "load_balancer_not_attached_to_network", "it is in no network")
	case !s.anyPrivate().IsValid():
		return failure(http.StatusUnprocessableEntity, "resolve_cloud_private_targets_error", "the server is in no network")
	case slices.Contains(b.targets, s):
		return failure(http.StatusUnprocessableEntity, "target_already_defined", "it is a target already")
	}
	b.targets = append(b.targets, s)
	return p.act(b.resource, p.balanceStep(b, "add_target"))
}

func (p *Project) removeTarget(id int64, request schema.LoadBalancerActionRemoveTargetRequest) answer {
	b := p.balancers[id]
	i := slices.Index(b.targets, p.servers[request.Server.ID])
	if i < 0 {
		return notFound()
	}
	b.targets = slices.Delete(b.targets, i, i+1)
	return p.act(b.resource, p.balanceStep(b, "remove_target"))
}

func setPublic(public bool) func(*Project, int64, struct{}) answer {
	return func(p *Project, id int64, _ struct{}) answer {
		p.balancers[id].isPublic = public
		return p.act(p.balancers[id].resource, step{command: "change_public_interface"})
	}
}
