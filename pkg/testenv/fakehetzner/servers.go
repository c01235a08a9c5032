package fakehetzner

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const mostUserData = 32 << 10

type server struct {
	*member
	serverType, status, ipv6 string
	group                    *resource
	userData                 string
	sshKeys                  []string
}

// AddServer adds a server that has no machine behind it, and returns its ID.
func (p *Project) AddServer(name, address string, serverLabels map[string]string) int64 {
	defer p.lock()()
	s := p.addServer(name, "cx23", "nbg1", serverLabels)
	s.public, _ = netip.ParseAddr(address) // A server may have none.
	s.status = "running"
	return s.id
}

func (p *Project) addServer(name, serverType, location string, labels map[string]string) *server {
	s := &server{member: p.addMember("servers", name, location, labels), serverType: serverType, status: "initializing"}
	p.servers[s.id] = s
	s.body = func() any { return p.serverBody(s) }
	s.remove = func() answer {
		s.status = "deleting"
		started := p.removal(s.member, "delete_server")
		started.status = http.StatusOK
		return started
	}
	return s
}

func (p *Project) serverBody(s *server) schema.Server {
	body := schema.Server{ID: s.id, Name: s.name, Status: s.status, Labels: s.labels, Locked: s.running > 0}
	body.ServerType.Name = s.serverType
	body.Location.Name = s.location
	body.Protection.Delete = s.protected
	body.PublicNet.IPv6.IP = s.ipv6
	if s.public.IsValid() {
		body.PublicNet.IPv4.IP = s.public.String()
	}
	for n, address := range s.private {
		body.PrivateNet = append(body.PrivateNet, schema.ServerPrivateNet{Network: n.id, IP: address.String()})
	}
	for _, f := range p.firewallsOf(s) {
		body.PublicNet.Firewalls = append(body.PublicNet.Firewalls, schema.ServerFirewall{ID: f.id, Status: "applied"})
	}
	return body
}

// SetIPv6 gives a server its public /64.
func (p *Project) SetIPv6(server, cidr string) {
	defer p.lock()()
	p.servers[p.named("servers "+server).id].ipv6 = cidr
}

// Labels returns the labels of the server with that name.
func (p *Project) Labels(name string) map[string]string { return p.LabelsOf("servers " + name) }

// SetLabel sets one label of the server with that name.
func (p *Project) SetLabel(name, key, value string) {
	defer p.lock()()
	p.named("servers " + name).labels[key] = value
}

// DeleteServer removes a server.
func (p *Project) DeleteServer(name string) { p.Delete("servers " + name) }

// Servers describes each server as "NAME TYPE LOCATION", sorted.
func (p *Project) Servers() (lines []string) {
	defer p.lock()()
	for _, s := range p.liveServers() {
		lines = append(lines, s.name+" "+s.serverType+" "+s.location)
	}
	slices.Sort(lines)
	return lines
}

func (p *Project) liveServers() (servers []*server) {
	for _, m := range p.liveMembers() {
		if s := p.servers[m.id]; s != nil {
			servers = append(servers, s)
		}
	}
	return servers
}

// SetServerLimit sets the account's quota, which no request shows. 0 stands for none.
func (p *Project) SetServerLimit(most int) {
	defer p.lock()()
	p.serverLimit = most
}

// RefuseOrders has orders of that type fail, though it is listed as available. An empty type ends that.
func (p *Project) RefuseOrders(serverType string) {
	defer p.lock()()
	p.refusedType = serverType
}

func (p *Project) createServer(request schema.ServerCreateRequest) answer {
	labels, refusal := p.checkNew("servers", request.Name, request.Labels)
	if refusal = cmp.Or(refusal, p.checkOrder(request)); refusal != nil {
		return *refusal
	}
	var attached *network
	var private netip.Addr
	for _, id := range request.Networks {
		attached = p.networks[id]
		private = p.freeAddress(attached, request.Location, netip.Addr{})
		if !private.IsValid() {
			return noAddress()
		}
	}
	s := p.addServer(request.Name, request.ServerType.Name, request.Location, labels)
	s.userData = request.UserData
	s.group = p.find("placement_groups", idText(request.PlacementGroup))
	for _, id := range request.SSHKeys {
		s.sshKeys = append(s.sshKeys, p.find("ssh_keys", idText(id)).body().(schema.SSHKey).PublicKey)
	}
	for _, wanted := range request.Firewalls {
		p.firewalls[wanted.Firewall].servers = append(p.firewalls[wanted.Firewall].servers, s)
	}
	// The answer does not show the private address yet.
	body := p.serverBody(s)
	steps := []step{{command: "create_server", done: func() { s.status = "off" }, failed: func() { p.drop(s.resource) }}}
	if attached != nil {
		s.private[attached] = private
	}
	steps = append(steps, p.startStep(s))
	if attached != nil {
		steps = append(steps, step{command: "attach_to_network", failed: func() { delete(s.private, attached) }})
	}
	actions := p.start(s.resource, steps...)
	return answer{http.StatusCreated, schema.ServerCreateResponse{Server: body, Action: actions[0], NextActions: actions[1:]}}
}

func (p *Project) checkOrder(request schema.ServerCreateRequest) *answer {
	const groupSize = 10
	serverType := p.onSale(request.ServerType.Name, request.Location)
	image := p.find("images", cmp.Or(request.Image.Name, idText(request.Image.ID)))
	group := p.find("placement_groups", idText(request.PlacementGroup))
	switch {
	case serverType == nil:
		return new(invalid("server_type"))
	case image == nil || image.filters["architecture"] != serverType.Architecture:
		return new(invalid("image"))
	case len(request.UserData) > mostUserData:
		return new(invalid("user_data"))
	case slices.ContainsFunc(request.SSHKeys, func(id int64) bool { return p.find("ssh_keys", idText(id)) == nil }):
		return new(invalid("ssh_keys"))
	case slices.ContainsFunc(request.Firewalls, func(f schema.ServerCreateFirewalls) bool { return p.find("firewalls", idText(f.Firewall)) == nil }):
		return new(invalid("firewalls"))
	case request.PlacementGroup != 0 && group == nil:
		return new(invalid("placement_group"))
	case group != nil && len(p.serversIn(group)) >= groupSize:
		return new(failure(http.StatusUnprocessableEntity, "service_error", "the placement group is full"))
	case serverType.Name == p.refusedType:
		return new(failure(http.StatusPreconditionFailed, "resource_unavailable", "error during placement"))
	case p.serverLimit > 0 && len(p.liveServers()) >= p.serverLimit:
		details := json.RawMessage(`{"limits": [{"name": "server_limit"}]}`)
		refusal := schema.Error{Code: "resource_limit_exceeded", Message: "project limit exceeded", DetailsRaw: details}
		return &answer{http.StatusForbidden, schema.ErrorResponse{Error: refusal}}
	default:
		return nil
	}
}

func (p *Project) startStep(s *server) step {
	machine, machines := p.machineOf(s), p.machines
	return step{command: "start_server", work: func() error { return machines.Boot(machine) }, done: func() { s.status = "running" }}
}

func (p *Project) machineOf(s *server) Machine {
	machine := Machine{ID: s.id, Name: s.name, UserData: s.userData, Public: s.public, Private: s.anyPrivate(), SSHKeys: s.sshKeys}
	for _, f := range p.firewallsOf(s) {
		machine.Rules = append(append([]schema.FirewallRule{}, machine.Rules...), f.rules...)
	}
	return machine
}

func (p *Project) powerOn(id int64, _ struct{}) answer {
	s := p.servers[id]
	if s.status == "running" {
		return p.act(s.resource, step{command: "start_server"})
	}
	return p.act(s.resource, p.startStep(s))
}

func (p *Project) attachServer(id int64, request schema.ServerActionAttachToNetworkRequest) answer {
	s, n := p.servers[id], p.networks[request.Network]
	if s.private[n].IsValid() {
		return failure(http.StatusUnprocessableEntity, "server_already_attached", "it is attached already")
	}
	address := p.freeAddress(n, s.location, netip.Addr{})
	if !address.IsValid() {
		return noAddress()
	}
	s.private[n] = address
	return p.act(s.resource, step{command: "attach_to_network", failed: func() { delete(s.private, n) }})
}

// AddPlacementGroup adds an empty one.
func (p *Project) AddPlacementGroup(name string) {
	defer p.lock()()
	p.createGroup(schema.PlacementGroupCreateRequest{Name: name})
}

func (p *Project) createGroup(request schema.PlacementGroupCreateRequest) answer {
	labels, refusal := p.checkNew("placement_groups", request.Name, request.Labels)
	if refusal != nil {
		return *refusal
	}
	group := p.add("placement_groups", request.Name, labels)
	group.body = func() any {
		return schema.PlacementGroup{ID: group.id, Name: group.name, Labels: group.labels, Type: "spread", Servers: p.serversIn(group)}
	}
	return group.shown(http.StatusCreated)
}

func (p *Project) serversIn(group *resource) (ids []int64) {
	for _, s := range p.liveServers() {
		if s.group == group {
			ids = append(ids, s.id)
		}
	}
	return ids
}
