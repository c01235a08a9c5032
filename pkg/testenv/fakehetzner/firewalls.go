package fakehetzner

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

type firewall struct {
	*resource
	rules   []schema.FirewallRule
	servers []*server
	// selectors match no server in the fake, but keep the firewall in use.
	selectors []string
	// lingers counts the deletes that are refused after the last user has gone.
	lingers int
}

// AddFirewall adds a firewall with no rules.
func (p *Project) AddFirewall(name string) {
	defer p.lock()()
	p.addFirewall(name, nil)
}

func (p *Project) addFirewall(name string, labels map[string]string) *firewall {
	f := &firewall{resource: p.add("firewalls", name, labels)}
	p.firewalls[f.id] = f
	f.body = func() any {
		return schema.Firewall{ID: f.id, Name: name, Labels: f.labels, Rules: f.rules, AppliedTo: p.usersOf(f)}
	}
	f.remove = func() answer {
		inUse := failure(http.StatusUnprocessableEntity, "resource_in_use", "the firewall is still in use")
		if len(p.usersOf(f)) > 0 {
			return inUse
		}
		if f.lingers > 0 {
			f.lingers--
			return inUse
		}
		p.drop(f.resource)
		return answer{status: http.StatusNoContent}
	}
	return f
}

func (p *Project) usersOf(f *firewall) (users []schema.FirewallResource) {
	for _, s := range f.servers {
		if p.exists(s.resource) {
			users = append(users, schema.FirewallResource{Type: "server", Server: &schema.FirewallResourceServer{ID: s.id}})
		}
	}
	for _, selector := range f.selectors {
		users = append(users, schema.FirewallResource{Type: "label_selector", LabelSelector: &schema.FirewallResourceLabelSelector{Selector: selector}})
	}
	return users
}

func (p *Project) firewallsOf(s *server) (firewalls []*firewall) {
	for _, f := range p.firewalls {
		if slices.Contains(f.servers, s) && p.exists(f.resource) {
			firewalls = append(firewalls, f)
		}
	}
	return firewalls
}

func (p *Project) firewallNamed(name string) *firewall {
	return p.firewalls[p.named("firewalls "+name).id]
}

// PutBehind applies a firewall to a server.
func (p *Project) PutBehind(server, firewall string) {
	defer p.lock()()
	f := p.firewallNamed(firewall)
	f.servers = append(f.servers, p.servers[p.named("servers "+server).id])
}

// KeepInUse gives a firewall a label selector, and has it refuse so many deletes even after that is gone.
func (p *Project) KeepInUse(firewall string, deletes int) {
	defer p.lock()()
	f := p.firewallNamed(firewall)
	f.selectors = []string{"added=by-hand"}
	f.lingers = deletes
}

// OpenByHand adds a rule for a TCP port.
func (p *Project) OpenByHand(firewall, port string) {
	defer p.lock()()
	f := p.firewallNamed(firewall)
	f.rules = append(f.rules, schema.FirewallRule{Direction: "in", Protocol: "tcp", Port: &port, SourceIPs: []string{"0.0.0.0/0"}})
}

// Rules returns a firewall's rules.
func (p *Project) Rules(firewall string) []schema.FirewallRule {
	defer p.lock()()
	return slices.Clone(p.firewallNamed(firewall).rules)
}

func validRules(requested []schema.FirewallRuleRequest) (rules []schema.FirewallRule, valid bool) {
	const most = 50
	for _, rule := range requested {
		hasPorts := rule.Protocol == "tcp" || rule.Protocol == "udp"
		broken := func(source string) bool {
			prefix, err := netip.ParsePrefix(source)
			return err != nil || prefix != prefix.Masked()
		}
		if hasPorts != (rule.Port != nil) || slices.ContainsFunc(rule.SourceIPs, broken) {
			return nil, false
		}
		rules = append(rules, schema.FirewallRule(rule))
	}
	return rules, len(rules) <= most
}

func (p *Project) createFirewall(request schema.FirewallCreateRequest) answer {
	labels, refusal := p.checkNew("firewalls", request.Name, request.Labels)
	if refusal != nil {
		return *refusal
	}
	rules, valid := validRules(request.Rules)
	if !valid {
		return invalid("rules")
	}
	f := p.addFirewall(request.Name, labels)
	f.rules = rules
	return answer{http.StatusCreated, map[string]any{"firewall": f.resource, "actions": p.start(f.resource, step{command: "set_firewall_rules"})}}
}

func (p *Project) setRules(id int64, request schema.FirewallActionSetRulesRequest) answer {
	rules, valid := validRules(request.Rules)
	if !valid {
		return invalid("rules")
	}
	p.firewalls[id].rules = rules
	return p.refilter(p.firewalls[id], "set_firewall_rules")
}

func (p *Project) applyFirewall(id int64, request schema.FirewallActionApplyToResourcesRequest) answer {
	f := p.firewalls[id]
	for _, user := range request.ApplyTo {
		if slices.Contains(f.servers, p.servers[user.Server.ID]) {
			return failure(http.StatusUnprocessableEntity, "firewall_already_applied", "it is applied already")
		}
		f.servers = append(f.servers, p.servers[user.Server.ID])
	}
	return p.refilter(f, "apply_firewall")
}

func (p *Project) removeSelectors(id int64, request schema.FirewallActionRemoveFromResourcesRequest) answer {
	f := p.firewalls[id]
	for _, user := range request.RemoveFrom {
		if user.LabelSelector == nil {
			return invalid("remove_from")
		}
		f.selectors = slices.DeleteFunc(f.selectors, func(selector string) bool { return selector == user.LabelSelector.Selector })
	}
	return p.refilter(f, "remove_firewall")
}

// refilter answers with the action that gives a firewall's running servers their rules.
func (p *Project) refilter(f *firewall, command string) answer {
	var running []Machine
	for _, s := range f.servers {
		if p.exists(s.resource) && s.status == "running" {
			running = append(running, p.machineOf(s))
		}
	}
	machines := p.machines
	work := func() (err error) {
		for _, machine := range running {
			err = errors.Join(err, machines.Filter(machine))
		}
		return err
	}
	return answer{http.StatusCreated, map[string]any{"actions": p.start(f.resource, step{command: command, work: work})}}
}
